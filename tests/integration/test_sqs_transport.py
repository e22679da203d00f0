import json
import os
import signal
import threading
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, count, repeat

import boto3
import pytest
from botocore.config import Config

from kdscdc.errors import KdscdcError, UnreachableError
from kdscdc.intake.sqs import SqsTransport, client_config
from kdscdc.intake.transport import BatchLimits
from kdscdc.local.emulator import running_emulator
from tests.support.http_stub import http_stub, refusing_address

QUICK = BatchLimits(wait_seconds=0, open_seconds=0.3)
KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}


@pytest.fixture(autouse=True)
def no_aws_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with running_emulator(tmp_path_factory.mktemp("sqs")) as emulator:
        yield emulator


@pytest.fixture
def queue(emulator):
    return emulator.create_queue(uuid.uuid4().hex)


def reader(endpoint, queue, keys=KEYS, **options):
    config = client_config().merge(Config(retries={"total_max_attempts": 1}, proxies={}))
    client = boto3.Session(region_name="us-east-1", **keys).client("sqs", endpoint_url=endpoint, config=config)
    return closing(SqsTransport(client, queue, **options))


@pytest.fixture
def scripted():
    """A transport over a queue that gives the scripted replies to each action, then empty ones. Also its requests."""
    with ExitStack() as stack:

        def start(**scripts):
            replies = {action: iter(script) for action, script in scripts.items()}
            requests = defaultdict(list)
            lock = threading.Lock()

            def answer(request, body):
                action = request.headers["X-Amz-Target"].split(".")[1]
                with lock:
                    requests[action].append(json.loads(body))
                    reply = next(replies.get(action, iter(())), {})
                reply = reply() if callable(reply) else reply
                return reply.get("status", 200), [json.dumps(reply).encode()]

            url = stack.enter_context(http_stub(answer))
            return stack.enter_context(reader(url, f"{url}/0/events")), requests

        yield start


def bodies(number):
    return [b"%04d" % each for each in range(number)]


def page(*numbers, receipt="receipt"):
    return {"Messages": [{"MessageId": str(n), "ReceiptHandle": f"{receipt}-{n}", "Body": f"{n:04}"} for n in numbers]}


def full_pages():
    return (page(*range(start, start + 10)) for start in count(0, 10))


def refusal(code, status=400):
    return {"status": status, "__type": f"com.amazonaws.sqs#{code}", "message": "private"}


def receipts(requests):
    return [entry["ReceiptHandle"] for request in requests for entry in request["Entries"]]


def test_messages_are_deleted_only_when_acknowledged(emulator, queue):
    sent = [*bodies(300), "é✓".encode()]
    emulator.send(queue, sent)
    with reader(emulator.endpoint_url, queue.rsplit("/", 1)[1]) as transport:
        assert sorted(transport.receive(replace(QUICK, open_seconds=1))) == sent
        assert emulator.depth(queue) == 301
        transport.acknowledge()
    assert emulator.depth(queue) == 0


@pytest.mark.parametrize("limit", [{"messages": 50}, {"bytes": 200}])
def test_batch_closes_at_its_limit(emulator, queue, limit):
    emulator.send(queue, bodies(120))
    with reader(emulator.endpoint_url, queue) as transport:
        assert len(transport.receive(replace(QUICK, **limit))) == 50
        assert transport.backlogged
        transport.acknowledge()
    assert emulator.depth(queue) == 70


def test_close_makes_unacknowledged_messages_visible(emulator, queue):
    emulator.send(queue, bodies(25))
    for _ in range(2):
        with reader(emulator.endpoint_url, queue) as transport:
            assert sorted(transport.receive(QUICK)) == bodies(25)


def test_open_batch_stays_hidden_past_its_visibility_timeout(emulator, queue):
    emulator.send(queue, bodies(15))
    with reader(emulator.endpoint_url, queue, visibility_seconds=2) as transport:
        assert len(transport.receive(QUICK)) == 15
        assert not emulator.client().receive_message(QueueUrl=queue, WaitTimeSeconds=3).get("Messages")
        transport.acknowledge()
    assert emulator.depth(queue) == 0


def test_fifo_queue_is_drained_in_order_a_page_at_a_time(emulator):
    queue = emulator.create_queue("events.fifo")
    emulator.send(queue, bodies(25))
    batches = []
    with reader(emulator.endpoint_url, queue) as transport:
        while batch := transport.receive(replace(QUICK, open_seconds=600)):
            assert transport.backlogged
            batches.append(batch)
            transport.acknowledge()
        assert not transport.backlogged
    assert batches == [bodies(25)[:10], bodies(25)[10:20], bodies(25)[20:]]


def test_idle_queue_costs_one_long_poll(scripted):
    transport, requests = scripted(ReceiveMessage=[lambda: time.sleep(1) or {}])
    assert transport.receive(replace(QUICK, wait_seconds=1)) == []
    transport.acknowledge()
    assert not transport.backlogged
    assert requests.keys() == {"ReceiveMessage"}
    assert [request["WaitTimeSeconds"] for request in requests["ReceiveMessage"]] == [1]


def test_empty_receives_do_not_end_the_wait_or_the_batch(scripted):
    transport, requests = scripted(ReceiveMessage=[{}, page(0), {}, {}, page(1)])
    assert transport.receive(BatchLimits(wait_seconds=60, open_seconds=60, messages=2)) == bodies(2)
    assert [request["WaitTimeSeconds"] for request in requests["ReceiveMessage"]] == [20, 20, 0, 0, 0]


def test_trickle_is_no_backlog(scripted):
    transport, _ = scripted(ReceiveMessage=(page(number) for number in count()))
    assert 0 < len(transport.receive(replace(QUICK, backlog_seconds=600, messages=100))) < 100
    assert not transport.backlogged


def test_backlog_keeps_a_batch_open_and_is_received_in_parallel(scripted):
    together = threading.Barrier(8, timeout=20)
    pages = full_pages()

    def held(reply):
        return lambda: (together.wait(), reply)[1]

    script = chain((next(pages) for _ in range(20)), [{}], (held(next(pages)) for _ in range(8)), pages)
    transport, _ = scripted(ReceiveMessage=script)
    assert sorted(transport.receive(replace(QUICK, open_seconds=0, backlog_seconds=60, messages=600))) == bodies(600)
    assert transport.backlogged
    assert not together.broken


def test_endless_backlog_closes_by_time_and_drops_no_running_poll(scripted):
    transport, requests = scripted(ReceiveMessage=full_pages())
    batch = transport.receive(replace(QUICK, backlog_seconds=0.3, messages=10**9))
    assert transport.backlogged
    assert len(batch) == 10 * len(requests["ReceiveMessage"])


def test_message_received_twice_is_given_once_and_deleted_by_its_newer_receipt(scripted):
    transport, requests = scripted(ReceiveMessage=[page(0), page(0, 1, receipt="newer")])
    assert transport.receive(replace(QUICK, open_seconds=60, messages=2)) == bodies(2)
    transport.acknowledge()
    assert receipts(requests["DeleteMessageBatch"]) == ["newer-0", "newer-1"]


def test_failed_deletes_are_retried_then_counted(scripted, caplog):
    def failing(*ids):
        return {"Failed": [{"Id": each, "Code": "InternalError", "SenderFault": False} for each in ids]}

    transport, requests = scripted(
        ReceiveMessage=[page(0, 1, 2)], DeleteMessageBatch=chain([failing("1", "2")], repeat(failing("2")))
    )
    transport.receive(QUICK)
    transport.acknowledge()
    assert receipts(requests["DeleteMessageBatch"][1:]) == ["receipt-1", "receipt-2", "receipt-2"]
    assert "1 messages of SQS queue" in caplog.text


@pytest.mark.parametrize(("fault", "backlogged"), [(refusal("OverLimit", 403), True), (refusal("Oops", 503), False)])
def test_fault_in_an_open_batch_returns_what_arrived(scripted, fault, backlogged):
    transport, _ = scripted(ReceiveMessage=chain([page(*range(10))], repeat(fault)))
    assert transport.receive(replace(QUICK, open_seconds=600)) == bodies(10)
    assert transport.backlogged == backlogged
    transport.acknowledge()
    with pytest.raises(UnreachableError):
        transport.receive(QUICK)


def test_close_releases_what_an_interrupted_long_poll_brings(scripted):
    interrupted = threading.Event()

    def interrupt_then_deliver():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(20)
        return page(0)

    transport, requests = scripted(ReceiveMessage=[interrupt_then_deliver])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            transport.receive(BatchLimits())
    finally:
        signal.signal(signal.SIGINT, before)
    interrupted.set()
    transport.acknowledge()
    transport.close()

    assert "DeleteMessageBatch" not in requests
    (release,) = requests["ChangeMessageVisibilityBatch"]
    assert release["Entries"] == [{"Id": "0", "ReceiptHandle": "receipt-0", "VisibilityTimeout": 0}]


def test_batch_that_was_never_returned_is_not_deleted(scripted):
    transport, requests = scripted(ReceiveMessage=[page(0), {"Messages": [{"MessageId": "no body"}]}])
    with pytest.raises(KeyError):
        transport.receive(replace(QUICK, open_seconds=60))
    transport.acknowledge()
    transport.close()
    assert "DeleteMessageBatch" not in requests
    assert receipts(requests["ChangeMessageVisibilityBatch"]) == ["receipt-0"]


def test_open_batch_must_be_settled_before_the_next(scripted):
    transport, _ = scripted(ReceiveMessage=[page(0)])
    transport.receive(QUICK)
    with pytest.raises(RuntimeError, match="still open"):
        transport.receive(QUICK)


def test_denied_delete_is_an_error(scripted):
    transport, _ = scripted(ReceiveMessage=[page(0)], DeleteMessageBatch=[refusal("AccessDenied", 403)])
    transport.receive(QUICK)
    with pytest.raises(KdscdcError, match="Allow sqs:DeleteMessage"):
        transport.acknowledge()


def test_close_logs_a_failed_release_instead_of_raising(scripted, caplog):
    transport, _ = scripted(ReceiveMessage=[page(0)], ChangeMessageVisibilityBatch=[refusal("AccessDenied", 403)])
    transport.receive(QUICK)
    transport.close()
    assert "Allow sqs:ChangeMessageVisibility" in caplog.text


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        (refusal("AccessDeniedException"), KdscdcError, "Allow sqs:ReceiveMessage"),
        (refusal("InvalidClientTokenId", 403), KdscdcError, "rejected the AWS credentials"),
        (refusal("KmsAccessDenied"), KdscdcError, "kms:Decrypt"),
        (refusal("RequestThrottled", 403), UnreachableError, "not serving"),
    ],
)
def test_refusals_name_the_queue_and_the_next_step(scripted, reply, kind, message):
    transport, _ = scripted(ReceiveMessage=[reply])
    with pytest.raises(KdscdcError, match=f"events .*{message}") as caught:
        transport.receive(QUICK)
    assert type(caught.value) is kind
    assert "private" not in str(caught.value)


def test_missing_queue_is_named(emulator):
    with reader(emulator.endpoint_url, "typo") as transport, pytest.raises(KdscdcError, match="typo does not exist"):
        transport.receive(QUICK)


def test_missing_credentials_are_explained(emulator, queue):
    with reader(emulator.endpoint_url, queue, keys={}) as transport, pytest.raises(KdscdcError, match="no AWS cred"):
        transport.receive(QUICK)


def test_unreachable_queue_is_named_with_the_cause():
    with (
        refusing_address() as address,
        reader(f"http://{address}", "events") as transport,
        pytest.raises(UnreachableError, match=f"events does not answer: Could not connect.*{address}"),
    ):
        transport.receive(BatchLimits())
