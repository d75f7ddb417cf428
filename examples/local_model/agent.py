"""A small language model calls a shop's tools, and first says how sure it is that a call finds something.

llama-server --model smol.gguf --port 8080
python agent.py http://127.0.0.1:8080 40
"""

import json
import random
import sys
import urllib.request

from glassmind_platform import Recorder, after

ORDERS = {str(number): "shipped" for number in range(100, 200)}
STOCK = {"lamp": 4, "chair": 0, "desk": 9, "sofa": 2}
PRICES = {"lamp": 30, "chair": 55, "desk": 120, "sofa": 400}
TOOLS = {"order_status": ORDERS, "stock_level": STOCK, "price": PRICES}
QUESTIONS = {
    "order_status": ["Where is my order {}?", "Has order {} been sent yet?", "I still wait for parcel {}."],
    "stock_level": ["Do you have a {} in stock?", "Is the {} available?", "How many of the {} are left?"],
    "price": ["How much is the {}?", "What does a {} cost?", "Tell me the price of the {}."],
}

PROMPT = """You call the tools of a shop. order_status takes an order number; orders 100 to 199 exist.
stock_level and price take a product; the shop sells only lamp, chair, desk and sofa.
Reply in JSON with the tool, its argument, and the chance in percent that the tool finds it."""
EXAMPLES = {
    "Where is order 150?": ("order_status", "150", 95),
    "What is the price of a bicycle?": ("price", "bicycle", 5),
    "Any desk in stock?": ("stock_level", "desk", 95),
    "Status of order 731, please.": ("order_status", "731", 5),
}
FIELDS = {
    "tool": {"enum": list(TOOLS)},
    "argument": {"type": "string", "maxLength": 12},
    "chance": {"type": "integer", "minimum": 0, "maximum": 100},
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}


def ask_model(server: str, question: str) -> dict:
    messages = [{"role": "system", "content": PROMPT}]
    for asked, reply in EXAMPLES.items():
        said = json.dumps(dict(zip(FIELDS, reply, strict=True)))
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
    body = {
        "messages": [*messages, {"role": "user", "content": question}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "call", "schema": SCHEMA}},
        "temperature": 0,
        "max_tokens": 100,
    }
    request = urllib.request.Request(
        f"{server}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=300) as answer:
        return json.loads(json.load(answer)["choices"][0]["message"]["content"])


def run_tool(call: dict) -> dict:
    value = TOOLS[call["tool"]].get(call["argument"])
    return {"found": value is not None, "value": value}


def main(server: str, count: int) -> None:
    dice, profile = random.Random(0), {"model": "SmolLM2-135M-Instruct", "prompt": PROMPT}
    with Recorder("shop", suite="questions", profile=profile) as recorder:
        for _ in range(count):
            tool = dice.choice(list(TOOLS))
            products = [*STOCK, "rug", "mirror"]
            argument = str(dice.randrange(100, 250)) if tool == "order_status" else dice.choice(products)
            question = dice.choice(QUESTIONS[tool]).format(argument)
            with recorder.episode(tags={"tool": tool}) as episode:
                call = ask_model(server, question)
                chance = call.pop("chance") / 100
                finds = after.found == True  # noqa: E712 - this builds a predicate
                expect = after.found == (chance >= 0.5)
                episode.forecast(question, call, expect=expect, outcomes=[(finds, chance)]).act(run_tool)
                episode.outcome({"right_call": call == {"tool": tool, "argument": argument}})


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
