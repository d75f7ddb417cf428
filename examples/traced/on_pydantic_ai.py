"""A help desk on Pydantic AI, with a scripted model. Usage: python on_pydantic_ai.py TICKETS"""

import contextlib
import sys

import shop
import tracing
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def scripted(messages, _):
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        return ModelResponse([ToolCallPart("look_up_order", {"number": int(last.content.split()[-1])})])
    return ModelResponse([TextPart(last.content)])


tracing.start()
Agent.instrument_all()
agent = Agent(
    FunctionModel(scripted), name="helpdesk", instructions=shop.INSTRUCTIONS, tools=[shop.look_up_order]
)
for number in range(int(sys.argv[1])):
    with contextlib.suppress(ConnectionError):
        agent.run_sync(f"Where is order {number}")
