"""Fixtures that the tests of several packages share."""

import uuid

import pytest

from glassmind_platform.report.links import address_of
from glassmind_platform.report.publishing import publish
from support.browser import browser_page
from support.lake import Lab
from support.s3 import S3Server
from support.story import StillLab, clone, tell

_OPEN_INSTANCE = "glassmind_platform.orchestration.execution.open_instance"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "home")


@pytest.fixture(scope="module")
def no_run_history():
    """Runs are still Dagster's, but leave nothing in its SQLite files, which take most of a small run's time.

    Not for a test that looks at what Dagster stores, or for a secret in any file.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_OPEN_INSTANCE, forgetful_instance)
        yield


@pytest.fixture
def run_history(monkeypatch):
    """Exempts one test from its module's `no_run_history`."""
    from glassmind_platform.orchestration.instance import open_instance

    monkeypatch.setattr(_OPEN_INSTANCE, open_instance)


def forgetful_instance(_workspace=None):
    from dagster import DagsterInstance  # Here, because most tests never load Dagster.

    instance = DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})
    instance.event_log_storage.store_event = lambda event: None
    return instance


@pytest.fixture(scope="session")
def told(tmp_path_factory):
    """Shared, so only to be read."""
    return tell(Lab(tmp_path_factory.mktemp("told") / "home"))


@pytest.fixture
def lake(told, tmp_path):
    return clone(told, tmp_path / "copy")


@pytest.fixture
def still(tmp_path):
    return StillLab(tmp_path / "still")


@pytest.fixture(scope="module")
def _tab():
    with browser_page() as page:
        yield page


@pytest.fixture
def visit(_tab):
    """Opens a page of an export in Chromium. It may make no request and break no policy."""
    page, opened, requests, complaints = _tab.context.new_page(), [], [], []
    page.set_default_timeout(10_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))

    def open_file(path, at=None, /, *, width=1200, scheme="light", **query):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        opened.append(path.as_uri())
        page.goto("about:blank")  # Or the file would not be read again.
        page.goto(f"{opened[-1]}#{address_of(at, query).anchor}" if at else opened[-1])
        return page

    yield open_file
    page.close()
    assert requests == opened
    assert complaints == []


@pytest.fixture
def report_of(visit):
    return lambda lab, at=None, /, **query: visit(publish(lab.workspace()).report, at, **query)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def prefix(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GLASSMIND_SIGNING_KEY", "07" * 32)
    return uuid.uuid4().hex
