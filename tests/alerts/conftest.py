import json

import pytest

from glassmind_platform.engine.plan import run_plan
from support.servers import MailServer, Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server


@pytest.fixture
def to():
    """The `[alerts]` section for these URLs."""
    return lambda *urls: f"[alerts]\nurls = {json.dumps(urls)}\n"


@pytest.fixture
def run(lab):
    """Runs the plan with its alerts, and returns what was told."""
    return lambda *inputs, **options: run_plan(lab.prepare(*inputs, **options), checked=False).told
