"""A process that stops the stack's services if the one that started them is killed, and so cannot."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kdscdc.local.airflow import Airflow
from kdscdc.local.emulator import emulator_service
from kdscdc.local.postgres import postgres_service
from kdscdc.local.service import Service
from kdscdc.local.state import WAREHOUSE_URL_FILE

# The system closes a process's pipes however it ends. Until then, only a shell waits.
_ONCE_STDIN_CLOSES = ("/bin/sh", "-c", 'read -r nothing; exec "$@"', "sh")


@contextmanager
def watched(state: Path) -> Iterator[None]:
    """Watch over the services in this state folder. A killed run's watchdog ends first, so it stops none of ours."""
    watchdog = Service("The watchdog", state, "watchdog")
    command = [*_ONCE_STDIN_CLOSES, sys.executable, "-P", "-m", __name__, str(state)]
    try:
        watchdog.start(command, os.environ, stdin=subprocess.PIPE)
        yield
    finally:
        watchdog.stop()


def _stop_services(state: Path) -> None:
    (state / WAREHOUSE_URL_FILE).unlink(missing_ok=True)
    Airflow(state / "airflow").stop()
    emulator_service(state / "sqs").stop()
    postgres_service(state / "postgres").stop()


if __name__ == "__main__":
    _stop_services(Path(sys.argv[1]))
