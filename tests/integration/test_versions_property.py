"""Versions against what a real source held at each commit, with its messages shuffled and doubled."""

import os
import random

import pytest

from kdscdc.changes.sets import open_set
from kdscdc.db.runs import Run
from kdscdc.events.position import Position
from kdscdc.formats.pgoutput.messages import split_message
from kdscdc.inspection.source_pairs import SourceChoice
from kdscdc.intake.landing import read_landed
from kdscdc.repair import snapshot
from kdscdc.routing import sweeps
from kdscdc.source.connection import open_source
from kdscdc.staging.versions.keeper import VersionKeeper
from tests.integration.test_snapshot_property import Traffic
from tests.support.slot_shop import slot_shop  # noqa: F401
from tests.support.versioned_shop import SOURCE_TABLES, RecordedSource, declarations, versions

SEEDS = range(int(os.environ.get("STRESS_EXAMPLES", 4)))
VERSIONED = [("invoices", "lines", "parts"), ("parts",)]


def taken_messages(shop):
    """What the slot holds, as if it had gone to a queue."""
    shop.land_only()
    batches = [batch for (batch,) in shop.rows("select id from cdc.batches order by id")]
    messages = [message for batch in batches for _, message in read_landed(shop.connection, batch)]
    shop.connection.execute("delete from cdc.landing; delete from cdc.batches")
    return messages


def derive_again(shop, source):
    warehouse = shop.warehouse
    with warehouse.pipeline_transaction(), open_set(warehouse, Run()) as changes:
        for table in warehouse.pipeline.tables.values():
            VersionKeeper(changes.recording(source.name), table).derive_again()
    shop.ingest()


@pytest.mark.parametrize("seed", SEEDS)
def test_versions_equal_what_the_source_held_at_each_commit_since_the_load(slot_shop, monkeypatch, seed):  # noqa: F811
    monkeypatch.setattr(sweeps, "STEP_ROWS", 4)
    versioned, chance = VERSIONED[seed % 2], random.Random(seed)
    shop = slot_shop.start(SOURCE_TABLES, *declarations(*versioned))
    source = RecordedSource(shop.source, seed)
    shop.drop_slot()
    for _ in range(15):
        source.commit()
    shop.make_slot()
    shop.run("snapshot")
    [(floor,)] = shop.rows("select distinct floor_position from cdc.read_floors")
    for _ in range(80):
        source.commit()
    messages = taken_messages(shop)
    commits = sorted({split_message(message)[0].commit_time for message in messages})
    assert len(commits) == 80
    expected = {table: source.expected(table, [Position.unpack(floor).source_time, *commits]) for table in versioned}

    # Some seeds only disturb the order a little, so that most events find their row's ledger nearly whole.
    spread = [len(messages) * 10, 12][seed // 2 % 2]
    sent = [*enumerate(messages), *chance.sample(list(enumerate(messages)), len(messages) // 3)]
    sent = [message for _, message in sorted(sent, key=lambda each: each[0] + chance.uniform(0, spread))]
    while sent:
        size = chance.choice([1, 3, 10, 30])
        shop.ingest(*sent[:size])
        sent = sent[size:]

    assert {table: versions(shop, table) for table in versioned} == expected
    derive_again(shop, shop.source)
    assert {table: versions(shop, table) for table in versioned} == expected


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_current_versions_equal_the_source_whatever_was_lost_before_the_last_snapshot(shop, source, seed):
    names = ("invoices", "lines")
    tables, targets = declarations(*names)
    shop.declare({name: tables[name] for name in names}, targets)
    warehouse, traffic = shop.warehouse, Traffic(shop, source, seed)

    with open_source(source.url) as connection:
        for _ in range(4):
            traffic.flow(30, loses=True)
            snapshot.snapshot(warehouse, connection, SourceChoice(), Run(), ask=lambda _: None, grace=0)
            traffic.flow(traffic.random.choice([0, 10]), loses=False)
            while traffic.queue:
                traffic.deliver(traffic.random.choice([3, 10]))
            shop.ingest()

            for name in names:
                current = [(key, tenant, note) for key, tenant, _, note, _, end in versions(shop, name) if not end]
                assert current == source.notes(name)
    kept = [versions(shop, name) for name in names]
    derive_again(shop, source)
    assert [versions(shop, name) for name in names] == kept


def test_versions_hold_values_of_any_type_exactly(slot_shop):  # noqa: F811
    values = {
        **{"boolean": "true", "bytea": "\\x00ff", "char(4)": "a", "double precision": "0.1", "numeric": "1.50"},
        **{"interval": "1 mon -2 days", "json": '{"b": 1,  "a": "\\n"}', "text": '50% {"\t\\}', "text[]": '{NULL,""}'},
        **{
            "timestamptz": "-infinity",
            "uuid": "53e9cfd2-3d1b-4085-84f5-f725cdc656fb",
            "inet": "10.0.0.1",
            "bit(2)": "01",
        },
    }
    columns = {"id": "integer", "n": "integer"} | {f"100% c{n}": kind for n, kind in enumerate(values)}
    listed = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
    tables = {"things": {"key": "id", "columns": columns, "versions": True}}
    shop = slot_shop.start(
        f"create table things ({listed}, primary key (id))", tables, {"ids": "select id from things"}
    )
    shop.source.execute(f"insert into things values (1, 1, {', '.join(['%s'] * len(values))})", *values.values())
    row = "select row({})::text from {} order by n".format(", ".join(f'"{column}"' for column in columns), "{}")
    held = shop.source.execute(row.format("things")).fetchall()
    shop.run("snapshot")
    shop.source.execute("update things set n = n")
    shop.source.execute("update things set n = 2")
    held += shop.source.execute(row.format("things")).fetchall()

    shop.pull()

    assert shop.connection.execute(row.format("staging.shop_things_versions")).fetchall() == held
