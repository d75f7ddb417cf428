import json

import pytest

from glassmind_platform.alerts.survey import survey_run
from glassmind_platform.alerts.telling import tell
from glassmind_platform.runs import Run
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
    """Runs the pipeline's steps and then alerts, as the job does. Returns what was told."""

    def run(*inputs, **options):
        intake = lab.run(*inputs, **options)
        workspace = lab.workspace()
        with workspace.writing():
            return tell(workspace, *survey_run(Run(workspace, intake=intake)))

    return run
