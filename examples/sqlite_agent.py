"""A support agent that answers "how much have I spent?" by calling tools on a real SQLite database.

Its policy is SCRIPTED: `scripted_model` stands where a language model would be called, and returns
the JSON that such a model would be asked for. The tools, the database and the recording are real.

    python sqlite_agent.py monday               # the schema that the agent was written for
    python sqlite_agent.py tuesday --migrated   # someone has renamed a column

docs/how-to/llm-agents.md goes through what `glassmind` then shows.
"""

import argparse
import sqlite3
from contextlib import closing
from typing import Any

from glassmind_platform import Episode, Recorder

Json = dict[str, Any]

CUSTOMERS = 30
MOST_CALLS = 7
SCHEMA_IN_PROMPT = "customers(id, email); orders(customer_id, total)"
LIST_TABLES = {"tool": "query", "sql": "SELECT sql FROM sqlite_schema", "parameters": []}


def open_shop(*, migrated: bool) -> sqlite3.Connection:
    shop = sqlite3.connect(":memory:")
    shop.executescript(
        "CREATE TABLE customers(id INTEGER PRIMARY KEY, email TEXT);"
        "CREATE TABLE orders(customer_id INTEGER, total INTEGER);"
    )
    for number in range(1, CUSTOMERS + 1):
        shop.execute("INSERT INTO customers VALUES (?, ?)", (number, f"customer{number}@example.com"))
        shop.executemany("INSERT INTO orders VALUES (?, ?)", [(number, number), (number, 2 * number)])
    if migrated:
        shop.execute("ALTER TABLE orders RENAME COLUMN total TO total_cents")
    return shop


def run_tool(shop: sqlite3.Connection, call: Json) -> Json:
    """Like most tool wrappers, it hands an error back to the model rather than raising it."""
    try:
        rows = shop.execute(call["sql"], call["parameters"]).fetchall()
    except sqlite3.Error as error:
        return {"error": str(error), "rows": [], "row_count": 0}
    return {"error": None, "rows": rows, "row_count": len(rows)}


def scripted_model(context: Json) -> Json:
    """The planner. A model call goes here, with the schema and `context` in its prompt.

    Like a model that trusts its prompt, this script tries a failed call again without a second thought.
    """
    if context["customer_id"] is None:
        step, sql, value = "find the customer", "SELECT id FROM customers WHERE email = ?", context["email"]
    else:
        step, value = "add up the orders", context["customer_id"]
        sql = "SELECT sum(total) FROM orders WHERE customer_id = ?"
    return {
        "step": step,
        "call": {"tool": "query", "sql": sql, "parameters": [value]},
        "expect": {
            "all": [
                {"path": "/after/error", "op": "eq", "value": None},
                {"path": "/after/row_count", "op": "eq", "value": 1},
            ]
        },
        "confidence": 0.95,
    }


def critic_accepts(call: Json) -> bool:
    return bool(call["sql"].startswith("SELECT "))


def narrate(step: str) -> list[Json]:
    """What the customer is told. This narrator reads the plan and not the result, as many do."""
    return [{"text": f"I managed to {step}.", "field": "after.error", "value": None}]


def reflect(plan: Json) -> list[Json]:
    shared = {
        "goal": "tell the customer how much they have spent",
        "belief_about_task": "the orders table has a total for each order",
        "uncertainty": round(1 - plan["confidence"], 2),
        "planned_next": "add up the orders and answer",
    }
    return [
        {"lens": "task", "belief_about_self": "I know this schema", **shared},
        {"lens": "self", "belief_about_self": "I know this schema from my prompt", **shared},
    ]


def answer(episode: Episode, shop: sqlite3.Connection, email: str) -> int | None:
    context: Json = {"email": email, "customer_id": None}
    for _ in range(MOST_CALLS):
        plan = scripted_model(context)
        call, expect = plan["call"], plan["expect"]
        turn = episode.forecast(
            context,
            call,
            expect=expect,
            outcomes=[(expect, plan["confidence"])],
            progress={"path": "/after/row_count", "op": "gt", "value": 0},
            belief={"schema": SCHEMA_IN_PROMPT},
            reason=plan["step"],
            option="look-up-then-sum",
        )
        turn.decide([call, LIST_TABLES], ranking_without_option=[LIST_TABLES], option_candidate=call)
        turn.reflect(reflect(plan))
        accepted = critic_accepts(call)
        turn.attest(accepted)
        if not accepted:
            turn.revise("abstain")
            return None
        result = turn.act(lambda call: run_tool(shop, call))
        turn.revise("continue", belief_after={"schema": SCHEMA_IN_PROMPT})
        turn.project("voice", narrate(plan["step"]))
        if result["rows"] and context["customer_id"] is not None:
            return int(result["rows"][0][0])
        if result["rows"]:
            context["customer_id"] = result["rows"][0][0]
    episode.stop()
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description="Record one session of the support agent.")
    parser.add_argument("session")
    parser.add_argument("--migrated", action="store_true", help="rename orders.total first")
    arguments = parser.parse_args()
    recorder = Recorder(
        "support",
        suite="spending-questions",
        session=arguments.session,
        profile={"model": "scripted", "schema_in_prompt": SCHEMA_IN_PROMPT},
        producers={
            "decision": "planner",
            "attestation": "critic",
            "revision": "agent",
            "projection": "narrator",
        },
    )
    correct = 0
    with recorder, closing(open_shop(migrated=arguments.migrated)) as shop:
        for number in range(1, CUSTOMERS + 1):
            with recorder.episode(f"ticket-{number}") as episode:
                is_right = answer(episode, shop, f"customer{number}@example.com") == 3 * number
                episode.outcome({"success": is_right})
                correct += is_right
    print(f"Answered {correct} of {CUSTOMERS} tickets correctly.")


if __name__ == "__main__":
    main()
