"""What a real server sent, with its bytes damaged at random. `FUZZ_SEEDS=N` tries N more seeds."""

import os
from random import Random

import pytest

from kdscdc.events.refusals import RefusedError
from kdscdc.formats.excluded import Excluded
from kdscdc.formats.mixed import stripper
from kdscdc.formats.pgoutput.stream import Stream
from kdscdc.intake.slot import built_in_types
from tests.support.shop import INVOICES, LINES
from tests.support.slot_shop import slot_shop  # noqa: F401
from tests.support.source import SHOP

MORE_COLUMNS = {"guid": "uuid", "total": "numeric(6, 2)", "tags": "varchar(4)[]", "at": "timestamptz", "doc": "jsonb"}
TABLES = {"invoices": INVOICES | {"columns": INVOICES["columns"] | MORE_COLUMNS, "history": True}, "lines": LINES}
SCHEMA = """
    create type mood as enum ('sad');
    alter table invoices add guid uuid, add total numeric, add tags text[], add at timestamptz, add doc json,
        add mood mood, add secret text;
    alter table lines replica identity full
"""
TRAFFIC = (
    """insert into invoices select n, 7, 'é', gen_random_uuid(), 1.5, '{a,NULL}', now(), '{"a": 1}', 'sad', 'hush'
    from generate_series(1, 3) as n""",
    "update invoices set note = (select string_agg(md5(n::text), '') from generate_series(1, 80) as n) where id = 1",
    "insert into lines values (1, 1, 'x'), (2, 2, null); update invoices set id = 4 where id = 1",
    "update lines set id = 3 where id = 1; delete from lines where id = 2; delete from invoices where id = 3",
    "truncate invoices, lines",
)
PEEK = "pg_logical_slot_peek_binary_changes(%s, null, null, 'proto_version', '1', 'publication_names', 'shop')"


def damaged(sent, random):
    at = random.randrange(len(sent) + 1)
    return random.choice(
        [
            sent[:at],
            sent[:at] + random.randbytes(1) + sent[at + 1 :],
            sent[:at] + random.choice([b"\0", b"\xff" * 4, b"\n", b"u", b"n", b"9" * 30]) + sent[at + 1 :],
            sent[:at] + random.randbytes(random.randrange(9)) + sent[at:],
            sent[:at] + sent[random.randrange(len(sent) + 1) :],
            random.randbytes(random.randrange(30)),
        ]
    )


def landed_from(stream_of_server, database, random):
    """The messages of a stream in which some of what was sent, and some of what would land, is damaged."""
    stream = Stream(database, built_in_types())
    for lsn, sent in enumerate(stream_of_server, 1):
        sent = damaged(sent, random) if random.random() < 0.2 else sent
        if not stream.add_change(sent, lsn):
            stream.add_other(sent, lsn, 1)
    return [damaged(each, random) if random.random() < 0.2 else each for each in stream.messages]


@pytest.fixture
def recorded(slot_shop):  # noqa: F811
    slot_shop.start(SHOP + SCHEMA, TABLES)
    for statements in TRAFFIC:
        slot_shop.source.execute(statements)
    return slot_shop, [sent for _, _, sent in slot_shop.at_slot(PEEK)]


def test_damaged_bytes_give_an_event_or_a_refusal_and_no_excluded_value(recorded):
    shop, sent = recorded
    pipeline, outcomes = shop.pipeline, {"event": 0, "refused": 0, "withheld": 0}
    strip = stripper(Excluded(pipeline.shapes, (), {"invoices": ["secret"]}))
    for seed in range(600 + int(os.environ.get("FUZZ_SEEDS", 0))):
        reader = pipeline.reader({}, {})
        for message in landed_from(sent, shop.source.name, Random(seed)):
            stripped = strip(message)
            assert b'"secret":' not in stripped or not stripped.startswith(b"pgoutput "), seed
            for each in (message, stripped):
                try:
                    event = reader.read(each)
                    assert event or not each.startswith(b"pgoutput "), seed
                    outcomes["event"] += 1
                except RefusedError as refusal:
                    assert "hush" not in refusal.detail, seed
                    outcomes["withheld" if refusal.reason == "withheld" else "refused"] += 1
    assert min(outcomes.values()) > 500


def test_damaged_messages_are_quarantined_and_the_stream_goes_on(recorded):
    shop, sent = recorded
    messages = [each for seed in range(40) for each in landed_from(sent, shop.source.name, Random(seed))]
    shop.ingest(*messages, batch_size=100)
    assert shop.value("select count(*) from cdc.batches where staged_at is null") == 0
    assert shop.value("select count(*) from cdc.quarantine") > 100
    assert shop.cli("status").code == 1


def test_change_that_is_cut_short_hides_its_row_and_no_other(slot_shop):  # noqa: F811
    shop = slot_shop.start()
    shop.source.execute("insert into invoices values (1, 7, 'a'), (2, 7, 'b')")
    shop.source.execute("update invoices set account = 8, note = 'moved' where id = 1")
    shop.land_only()
    shop.execute("update cdc.landing set body = substr(body, 1, length(body) - 2) where ordinal = 2")
    shop.ingest()
    assert shop.notes() == [(2, 7, "b")]
    assert shop.rows("select reason, key from cdc.quarantine") == [("malformed", ["1"])]
