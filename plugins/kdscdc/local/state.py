"""What a local service keeps between runs: its folder, its secrets and its port."""

import fcntl
import hashlib
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from kdscdc.errors import KdscdcError
from kdscdc.settings import Settings

LOOPBACK = "127.0.0.1"
WAREHOUSE_URL_FILE = "warehouse_url"


@contextmanager
def claimed_folder(directory: Path, user: str) -> Iterator[Path]:
    """Create the folder and keep other processes out of it. The system frees the lock if this one is killed."""
    directory = directory.resolve()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lock").open("a")
    except OSError as error:
        raise KdscdcError(
            f"{user} cannot write to {directory}: {error.strerror}. Set KDSCDC_STATE_DIR to a folder that you own."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KdscdcError(
                f"{user} is already running in {directory}. Stop that one, or set KDSCDC_STATE_DIR to another folder."
            ) from None
        yield directory


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, whole or not at all."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
    draft.replace(path)


def kept_secret(path: Path, generate: Callable[[], str] = lambda: secrets.token_hex(16)) -> str:
    """The secret in the file, generated on first use."""
    if not path.exists():
        write_private(path, generate())
    return path.read_text().strip()


def kept_port(path: Path, preferred: int | None = None) -> int:
    """A free loopback port: the preferred one, else the last run's, else any."""
    candidates = [preferred] if preferred else []
    with suppress(FileNotFoundError, ValueError):
        candidates.append(int(path.read_text()))
    port = next((candidate for candidate in candidates if is_free(candidate)), None) or _bind(0)
    path.write_text(str(port))
    return port


def is_free(port: int) -> bool:
    try:
        _bind(port)
    except OSError:
        return False
    return True


def _bind(port: int) -> int:
    with socket.socket() as probe:
        # As the servers do: connections that linger from the last run do not make a port busy.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((LOOPBACK, port))
        return int(probe.getsockname()[1])


def running_warehouse_url(settings: Settings) -> str | None:
    """The warehouse of the stack that runs in this folder, so that other commands need no setting."""
    file = settings.state_dir / WAREHOUSE_URL_FILE
    return file.read_text(encoding="utf-8") if file.is_file() else None


def state_for_warehouse(state_dir: Path, url: str) -> Path:
    """A configured warehouse's own state folder, so that another's queued messages and runs never reach it."""
    address = urlsplit(url)
    identity = f"{address.netloc.rpartition('@')[2]}{address.path}?{address.query}"
    return state_dir / f"for-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
