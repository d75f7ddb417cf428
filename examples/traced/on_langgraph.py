"""A help desk on LangGraph, with a scripted model. Usage: python on_langgraph.py TICKETS"""

import contextlib
import sys

import shop
import tracing
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from openinference.instrumentation.langchain import LangChainInstrumentor


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def _generate(self, messages, *_, **__):
        last = messages[-1]
        said = AIMessage(last.content)
        if last.type == "human":
            call = {"name": "look_up_order", "args": {"number": int(last.content.split()[-1])}, "id": "1"}
            said = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=said)])


tracing.start()
LangChainInstrumentor().instrument()
agent = create_agent(Scripted(), [shop.look_up_order], system_prompt=shop.INSTRUCTIONS, name="helpdesk")
for number in range(int(sys.argv[1])):
    with contextlib.suppress(ConnectionError):
        agent.invoke({"messages": [("user", f"Where is order {number}")]})
