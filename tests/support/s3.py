"""A real S3 server, SeaweedFS, as a process of its own on loopback."""

import json
import shutil
import subprocess
import urllib.error
import urllib.request

import obstore
import polars as pl
import pytest
from obstore.store import S3Store

from glassmind_platform.views.catalog import all_tables
from support.lake import Lab, claim_block
from support.servers import HOST, eventually, free_port

BUCKET = "glassmind"
_SERVICES = ("master", "volume", "filer", "s3")


class BucketLab(Lab):
    def __init__(self, home, prefix):
        self.url = f"s3://{BUCKET}/{prefix}"
        super().__init__(home)
        self.configure(claim_block())

    def configure(self, *blocks):
        return super().configure(f'[storage]\nlake = "{self.url}/lake"\ninbox = "{self.url}/inbox/"', *blocks)

    def table(self, name):
        store = self.workspace().store
        is_empty = not store.has(name) and store.has(".marks", name)
        return all_tables()[name].empty() if is_empty else pl.read_delta(f"{self.url}/lake/{name}")


class S3Server:
    def __init__(self, folder):
        self.program = shutil.which("weed")
        if self.program is None:
            pytest.skip("install SeaweedFS, so that `weed` is on the PATH")
        self.folder, self.process = folder, None
        self.ports = {f"{name}.port{kind}": free_port() for name in _SERVICES for kind in ("", ".grpc")}
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test-secret"}]}
        (folder / "users.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))

    def start(self):
        options = {"dir": self.folder, "ip": HOST, "ip.bind": HOST, "s3": "true", "s3.config": "users.json"}
        options |= {"s3.port.iceberg": 0, "master.telemetry": "false", "master.electionTimeout": "300ms"}
        options |= {"master.volumeSizeLimitMB": 64, "volume.max": 50, "volume.preStopSeconds": 0}
        options |= {"volume.minFreeSpace": "100MiB"}
        command = [
            self.program,
            "server",
            *(f"-{name}={value}" for name, value in (options | self.ports).items()),
        ]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        eventually(self._takes_writes, "the S3 server")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def put(self, key, content):
        obstore.put(self.client(), key, content)

    def client(self):
        settings = {"access_key_id": "test", "secret_access_key": "test-secret", "region": "us-east-1"}
        return S3Store(
            BUCKET,
            endpoint=self.environment["AWS_ENDPOINT_URL"],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
            **settings,
        )

    def _takes_writes(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        # The filer makes a bucket of any folder under /buckets.
        folder = f"http://{HOST}:{self.ports['filer.port']}/buckets/{BUCKET}/"
        try:
            if not (self.folder / "has-bucket").exists():
                urllib.request.urlopen(
                    urllib.request.Request(folder, b"", {"Content-Type": ""}), timeout=5
                ).close()
                (self.folder / "has-bucket").touch()
            self.put("ready", b"x" * 4096)
        except (OSError, obstore.exceptions.BaseError):
            return False
        return True
