"""A real Typesense server on loopback."""

import os
import random
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from kdscdc.local.state import is_free
from tests.support.selection import missing_program

BINARY = os.environ.get("KDSCDC_TYPESENSE_SERVER") or shutil.which("typesense-server")
_ADVICE = "No Typesense to test against: put typesense-server on PATH, or set KDSCDC_TYPESENSE_SERVER."
needs_typesense = pytest.mark.needs(BINARY, _ADVICE)
START_SECONDS = 180
# The kernel may hand a port that was just probed to the next who asks for any. It never hands out these.
_FREE_PORTS = filter(is_free, random.SystemRandom().sample(range(20_000, 32_000), 1000))


class TypesenseServer:
    api_key = "test-key"

    def __init__(self, binary, directory):
        port, peering_port = next(_FREE_PORTS), next(_FREE_PORTS)
        (directory / "data").mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{port}"
        self.log = directory / "typesense.log"
        self.node = f"127.0.0.1:{peering_port}:{port}"
        self._process = None
        self._command = [
            binary,
            f"--data-dir={directory / 'data'}",
            f"--api-key={self.api_key}",
            "--api-address=127.0.0.1",
            f"--api-port={port}",
            "--peering-address=127.0.0.1",
            f"--peering-port={peering_port}",
            "--thread-pool-size=8",
        ]

    def start(self):
        """Start on the same port and data as before, and wait until it serves. Does nothing if it is running."""
        if not self._process:
            self.launch()
            self.wait_until_serving()

    def launch(self, *options):
        self._command += options
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def state(self):
        """LEADER or FOLLOWER, once a cluster has formed."""
        headers = {"x-typesense-api-key": self.api_key}
        return httpx.get(f"{self.url}/status", headers=headers, trust_env=False).json()["state"]

    def wait_until_serving(self):
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.get(f"{self.url}/health", trust_env=False).is_success:
                    return
            time.sleep(0.2)
        self.stop()
        pytest.fail(f"Typesense did not start:\n{self.log.read_text(errors='replace')[-2000:]}")

    def stop(self):
        """Kill it: that is quick, and it replays its log at the next start."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None


def _binary():
    return BINARY or missing_program(_ADVICE)


@contextmanager
def running_cluster(directory):
    """Three nodes, the leader first."""
    servers = [TypesenseServer(_binary(), directory / str(number)) for number in range(3)]
    (directory / "nodes").write_text(",".join(server.node for server in servers))
    with ExitStack() as stack:
        for server in servers:
            stack.callback(server.stop)
            server.launch(f"--nodes={directory / 'nodes'}")
        for server in servers:
            server.wait_until_serving()
        yield sorted(servers, key=lambda server: server.state() != "LEADER")


@contextmanager
def running_typesense(directory):
    server = TypesenseServer(_binary(), directory)
    try:
        server.start()
        yield server
    finally:
        server.stop()
