import uuid

import pytest

from support.s3 import S3Server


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
