"""The system's Postgres and nginx, each in a folder and on a port of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.servers import HOST, eventually, free_port


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or pytest.skip(f"{name} is not installed")


@contextmanager
def _running(command, is_ready, stop, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            eventually(lambda: process.poll() is not None or is_ready(), command[0])
            assert process.poll() is None
            yield
        finally:
            process.send_signal(stop)


@contextmanager
def postgres(password):
    """Yields `HOST:PORT/DATABASE`, for the user `glassmind`."""
    initdb = Path(_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve()
    port = str(free_port())
    # It refuses to run as root, and no other user may enter root's folder for tests.
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, options.setdefault("user", "nobody"))
        Path(folder, "password").write_text(password)
        Path(folder, "password").chmod(0o644)
        settings = ["--username=glassmind", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
        subprocess.run([initdb, "data", "--no-sync", "--no-locale", *settings], check=True, **options)
        ask = [initdb.with_name("pg_isready"), "--quiet", "-h", HOST, "-p", port, "-U", "glassmind"]
        serve = [initdb.with_name("postgres"), "-D", "data", "-F", "-h", HOST, "-p", port, "-k", ""]
        with _running(serve, lambda: not subprocess.run(ask).returncode, signal.SIGQUIT, **options):
            yield f"{HOST}:{port}/postgres"


@contextmanager
def nginx(folder, servers, port):
    """`servers` are the blocks that a distribution's own config would include."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off;\nmaster_process off;\npid nginx.pid;\nevents {{}}\n"
        f"http {{\naccess_log off;\n{paths}{servers}}}\n"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    command = [_program("nginx", "/usr/sbin"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with _running(command, is_listening, signal.SIGTERM):
        yield
