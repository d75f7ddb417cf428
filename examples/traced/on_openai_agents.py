"""A help desk on the OpenAI Agents SDK, with a scripted model. Usage: python on_openai_agents.py TICKETS"""

import json
import sys

import shop
import tracing
from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor


class Scripted(Model):
    async def get_response(self, system_instructions, input, *_, **__):
        last = input[-1]
        if last.get("role") == "user":
            arguments = json.dumps({"number": int(last["content"].split()[-1])})
            said = ResponseFunctionToolCall(
                type="function_call", call_id="1", name="look_up_order", arguments=arguments
            )
        else:
            text = ResponseOutputText(type="output_text", text=last["output"], annotations=[])
            said = ResponseOutputMessage(
                type="message", id="2", role="assistant", status="completed", content=[text]
            )
        return ModelResponse([said], Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


tracing.start()
OpenAIAgentsInstrumentor().instrument()  # It replaces the SDK's own upload of traces.
agent = Agent(
    "helpdesk", instructions=shop.INSTRUCTIONS, model=Scripted(), tools=[function_tool(shop.look_up_order)]
)
for number in range(int(sys.argv[1])):
    Runner.run_sync(agent, f"Where is order {number}")
