"""The one tool that the three agents share. With SHOP_IS_BROKEN set, it raises."""

import os

INSTRUCTIONS = "Tell the customer where their order is. Look it up first."


def look_up_order(number: int) -> str:
    """Say where an order is."""
    if os.environ.get("SHOP_IS_BROKEN"):
        raise ConnectionError("the order database does not answer")
    return f"Order {number} has shipped."
