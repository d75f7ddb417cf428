import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from glassmind_platform.redaction.showing import DEFAULT_RULES, show_by

pytest_plugins = ["support.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and would pass that on to the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _a_cache_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in ("GLASSMIND_HOME", "GLASSMIND_SIGNING_KEY", "GLASSMIND_URL", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_redaction_rules_from_an_earlier_test():
    show_by(DEFAULT_RULES)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fixture of their module go to one worker, which then builds it only once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        shared = {name for name, defined in fixtures.items() if defined[-1].scope == "module"}
        if shared - {"no_run_history"} and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("GLASSMIND_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, and GLASSMIND_TEST_NO_SKIPS allows no skip: {report.longrepr}"
    return report
