"""A real Typesense server on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

START_SECONDS = 180


class TypesenseServer:
    api_key = "test-key"

    def __init__(self, binary, directory):
        with socket.create_server(("127.0.0.1", 0)) as api, socket.create_server(("127.0.0.1", 0)) as peering:
            port, peering_port = api.getsockname()[1], peering.getsockname()[1]
        (directory / "data").mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{port}"
        self.log = directory / "typesense.log"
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
        if self._process:
            return
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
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


@contextmanager
def running_typesense(directory):
    binary = os.environ.get("KDSCDC_TYPESENSE_SERVER") or shutil.which("typesense-server")
    if not binary:
        pytest.skip("No Typesense to test against: put typesense-server on PATH, or set KDSCDC_TYPESENSE_SERVER.")
    server = TypesenseServer(binary, directory)
    try:
        server.start()
        yield server
    finally:
        server.stop()
