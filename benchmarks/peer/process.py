"""Starts the peer's worker and talks to it. It lives for the whole run, so that no batch pays for Python's start."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from .environment import peer_python

SCHEMA = "peer"
PRELOAD_CHUNK = 100_000
EXIT_SECONDS = 10

SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    # For every connection of dlt and dbt: no compiling of short statements, and page costs that suit an SSD.
    "PGOPTIONS": "-c jit=off -c random_page_cost=1.1",
}


class Peer:
    """dlt's tables are in the schemas `peer_raw` and `peer_raw_staging`, and the targets in `schema`."""

    schema = SCHEMA

    def __init__(self, worker: Connection) -> None:
        self._worker = worker

    def load(self, bodies: list[bytes]) -> float:
        """Seconds from the worker having the bodies in memory to all six targets being committed."""
        return _call(self._worker, "load", bodies)

    def load_slot(self, source_url: str, slot: str, publication: str) -> float:
        """Seconds from asking the slot for its changes to all six targets being committed."""
        return _call(self._worker, "load_slot", (source_url, slot, publication))

    def preload(self, bodies: Iterable[bytes]) -> None:
        """Load in bulk, then build the targets once and analyze every table."""
        remaining = iter(bodies)
        while chunk := list(islice(remaining, PRELOAD_CHUNK)):
            _call(self._worker, "merge", chunk)
        _call(self._worker, "rebuild")


@contextmanager
def running_peer(database_url: str, stores_csv: str) -> Iterator[Peer]:
    """A peer with empty tables. Whatever an earlier one left in its three schemas is dropped."""
    python = peer_python()
    ours, theirs = Pipe()
    with tempfile.TemporaryDirectory(prefix="kdscdc-peer-") as directory, ours:
        with theirs:
            process = subprocess.Popen(
                [python, "-m", "worker", str(theirs.fileno())],
                cwd=directory,
                env=os.environ | SETTINGS | {"PYTHONPATH": str(Path(__file__).resolve().parent)},
                pass_fds=[theirs.fileno()],
            )
        try:
            _call(ours, database_url, SCHEMA, stores_csv)
            yield Peer(ours)
        finally:
            ours.close()  # An idle worker takes this as its cue to exit.
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_SECONDS)
            process.kill()
            process.wait()


def _call(worker: Connection, *message: object) -> Any:
    try:
        worker.send(message)
        return worker.recv()
    except (EOFError, ConnectionError):
        raise RuntimeError("The dlt and dbt worker has stopped. Its error is printed above.") from None
