import socket
from urllib.parse import urlsplit

import pytest

from kdscdc.errors import KdscdcError, MissingExtraError
from kdscdc.local.emulator import running_emulator


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with running_emulator(tmp_path_factory.mktemp("sqs")) as running:
        yield running


@pytest.mark.parametrize("name", ["plain", "ordered.fifo"])
def test_depth_counts_sent_messages_until_they_are_deleted(emulator, name):
    url = emulator.create_queue(name)
    assert emulator.create_queue(name) == url
    assert url.startswith(emulator.endpoint_url)
    emulator.send(url, ("café".encode() for _ in range(23)))
    (message,) = emulator.client().receive_message(QueueUrl=url)["Messages"]
    assert message["Body"] == "café"
    assert emulator.depth(url) == 23
    emulator.client().delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
    assert emulator.depth(url) == 22


def test_large_messages_are_split_over_calls(emulator):
    url = emulator.create_queue("large")
    emulator.send(url, [b"x" * 400_000] * 5 + [b"x" * 2**20])
    assert emulator.depth(url) == 6


@pytest.mark.parametrize("body", [b"", b"\xff", b"x" * (2**20 + 1)], ids=["empty", "binary", "oversized"])
def test_body_that_sqs_cannot_carry_is_named(emulator, body):
    with pytest.raises(KdscdcError, match="Message 2 "):
        emulator.send(emulator.create_queue("refused"), [b"{}", body])


def test_client_ignores_the_users_aws_profile(emulator, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    url = emulator.create_queue("profile")
    assert url in emulator.client().list_queues()["QueueUrls"]


def test_kept_messages_outlive_a_stop_and_a_taken_port(tmp_path):
    with running_emulator(tmp_path, keep_messages=True) as first:
        first.send(first.create_queue("kept"), [b"one"])
    taken = socket.create_server(("127.0.0.1", urlsplit(first.endpoint_url).port))
    with taken, running_emulator(tmp_path, keep_messages=True) as second:
        (message,) = second.client().receive_message(QueueUrl=second.create_queue("kept"))["Messages"]
    assert message["Body"] == "one"


def test_missing_ministack_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("kdscdc.local.emulator.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="'demo' extra"), running_emulator(tmp_path):
        pass
