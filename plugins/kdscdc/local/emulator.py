"""A local SQS, played by ministack."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from kdscdc.errors import KdscdcError, MissingExtraError
from kdscdc.local.service import Service
from kdscdc.local.state import LOOPBACK, claimed_folder, kept_port, write_private

REGION = "us-east-1"
DUMMY_KEY = "local"
BATCH_MESSAGES = 10
BATCH_BYTES = 2**20


def emulator_service(directory: Path) -> Service:
    return Service("The SQS emulator", directory, "emulator")


class SqsEmulator:
    """A running emulator. `running_emulator` makes one."""

    def __init__(self, service: Service, port: int) -> None:
        self.service = service
        self.endpoint_url = f"http://{LOOPBACK}:{port}"
        self._client = self.client()

    def client(self, attempts: int = 3, service: str = "sqs") -> Any:
        """A boto3 client that uses none of the user's AWS profiles, keys or proxies."""
        unset = (None, None, None, None)
        session = botocore.session.Session({"profile": unset, "config_file": unset, "credentials_file": unset})
        session.set_config_variable("config_file", os.devnull)
        session.set_config_variable("credentials_file", os.devnull)
        return boto3.Session(DUMMY_KEY, DUMMY_KEY, region_name=REGION, botocore_session=session).client(
            service,
            endpoint_url=self.endpoint_url,
            config=Config(
                proxies={}, defaults_mode="legacy", max_pool_connections=32, retries={"total_max_attempts": attempts}
            ),
        )

    def create_queue(self, name: str) -> str:
        """Create the queue unless it exists, and return its URL."""
        attributes = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        with self._errors_named(f"create the queue {name!r}"):
            return str(self._client.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"])

    def send(self, queue_url: str, bodies: Iterable[bytes]) -> None:
        """Send the bodies in order, in as few calls as SQS's limits allow."""
        for batch in _batches(bodies):
            entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(batch)]
            if queue_url.endswith(".fifo"):
                group = {"MessageGroupId": "cdc"}
                entries = [entry | group | {"MessageDeduplicationId": os.urandom(16).hex()} for entry in entries]
            with self._errors_named(f"send to {queue_url}"):
                failed = self._client.send_message_batch(QueueUrl=queue_url, Entries=entries).get("Failed")
            if failed:
                reason = failed[0].get("Message", failed[0]["Code"])
                raise KdscdcError(f"{queue_url} refused {len(failed)} messages: {reason}. Mend or remove them.")

    def depth(self, queue_url: str) -> int:
        """Messages not yet deleted: visible, in flight or delayed."""
        names = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]
        with self._errors_named(f"count {queue_url}"):
            counts = self._client.get_queue_attributes(QueueUrl=queue_url, AttributeNames=names)["Attributes"]
        return sum(int(counts.get(name, 0)) for name in names)

    def wait_until_ready(self) -> None:
        client = self.client(attempts=1)

        def answers() -> bool:
            try:
                client.list_queues()
            except (BotoCoreError, ClientError):
                return False
            return True

        self.service.wait_until(answers)

    @contextmanager
    def _errors_named(self, action: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            self.service.check()
            raise KdscdcError(f"The SQS emulator could not {action}: {error}. See {self.service.log}.") from None


@contextmanager
def running_emulator(directory: Path, *, keep_messages: bool = False, services: str = "sqs") -> Iterator[SqsEmulator]:
    """Run an emulator. Queues live in memory; `keep_messages` saves them at an orderly stop, for the next run."""
    if find_spec("ministack") is None:
        raise MissingExtraError("demo", "The local SQS emulator")
    with claimed_folder(directory, "The SQS emulator") as folder:
        service = emulator_service(folder)
        try:
            service.stop()  # A killed run's emulator would still hold the port.
            port = kept_port(folder / "port")
            _move_saved_queues(folder / "queues" / "sqs.json", port)
            env = _environment(folder, port) | {"PERSIST_STATE": str(int(keep_messages)), "SERVICES": services}
            service.start([sys.executable, "-m", "ministack"], env, cwd=folder)
            emulator = SqsEmulator(service, port)
            emulator.wait_until_ready()
            yield emulator
        finally:
            service.stop(grace=15 if keep_messages else 2)


def _move_saved_queues(saved: Path, port: int) -> None:
    """Give the saved queues this port. ministack files a queue under its URL, and would not find it again."""
    if saved.exists():
        address = rf"(?<=http://{re.escape(LOOPBACK)}:)\d+(?=/0{{12}}/)"
        write_private(saved, re.sub(address, str(port), saved.read_text(encoding="utf-8")))


def _environment(folder: Path, port: int) -> dict[str, str]:
    """The emulator's environment. It is built from nothing, as ministack obeys many variables with common names."""
    inherited = {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
    return inherited | {
        "PATH": os.defpath,
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "STATE_DIR": str(folder / "queues"),
        "BIND_HOST": LOOPBACK,
        "MINISTACK_HOST": LOOPBACK,
        "GATEWAY_PORT": str(port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "LOG_LEVEL": "WARNING",
        "AWS_EC2_METADATA_DISABLED": "true",
        # ministack removes containers when it finds Docker, so it is given a socket that does not exist.
        "DOCKER_HOST": f"unix://{folder / 'no-docker.sock'}",
    }


def _batches(bodies: Iterable[bytes]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for number, body in enumerate(bodies, start=1):
        if not 0 < len(body) <= BATCH_BYTES:
            raise KdscdcError(f"Message {number} has {len(body):,} bytes, and SQS takes 1 byte to 1 MiB. Remove it.")
        if len(batch) == BATCH_MESSAGES or size + len(body) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        try:
            batch.append(body.decode())
        except UnicodeDecodeError:
            raise KdscdcError(f"Message {number} is not UTF-8, and SQS carries only text. Remove it.") from None
        size += len(body)
    if batch:
        yield batch
