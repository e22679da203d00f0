import json
from contextlib import closing

import pytest

from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.intake.landing import land
from kdscdc.repair.retention import apply_retention
from kdscdc.schema import purge
from tests.support.leaks import filed_in, in_dump, sampled_in, shop_of_a_plain_role
from tests.support.roles import succeed
from tests.support.shop import INVOICES, NOTES, binlog, event

SECRET = "hunter2-s3cret"
UNDECLARED = INVOICES | {"history": True}
DECLARED = UNDECLARED | {"columns": INVOICES["columns"] | {"token": "text"}}
EXCLUDED = UNDECLARED | {"excluded_columns": ["token"]}
NO_COORDINATES = {"lsn": None, "sequence": None}


@pytest.fixture
def shop(database_url, tmp_path):
    warehouse = shop_of_a_plain_role(database_url, tmp_path)
    with closing(warehouse.connection):
        yield warehouse


def declare(shop, table, targets=None, *options):
    done = shop.declare({"invoices": table}, targets, *options)
    assert done.code == 0, done.output


def invoice(number, tick, op="c", /, note="new", token=SECRET, table="invoices", **options):
    row = {"id": number, "account": 7, "note": note} | ({"token": token} if token else {})
    return event(table, row, tick, op, **options)


def problems(shop):
    """What `status` says, but for the queue, which no test reads."""
    shop.execute("update cdc.queue_polls set declared_at = now()")
    status = shop.cli("status")
    return status.output if status.code else None


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (DECLARED | {"excluded_columns": "token"}, "take token out of `columns`"),
        (UNDECLARED | {"excluded_columns": "id"}, "take id out of `columns`"),
        (EXCLUDED | {"former_names": {"note": "token"}}, "token is note's"),
    ],
)
def test_column_cannot_be_both_kept_and_excluded(shop, table, expected):
    refused = shop.declare({"invoices": table})

    assert refused.code == 1
    assert "tables.invoices.excluded_columns" in refused.output
    assert expected in refused.output


def test_excluded_value_is_never_stored_or_mentioned(shop, database_url, tmp_path):
    declare(shop, EXCLUDED)
    wrapped = json.dumps({"Type": "Notification", "Message": invoice(2, 2).decode()}).encode()
    (tmp_path / "events.jsonl").write_bytes(b"\n".join([invoice(1, 1), wrapped, invoice(3, 3), invoice(3, 4, "d")]))

    succeed(shop, "ingest", tmp_path / "events.jsonl")

    assert shop.notes() == [(1, 7, "new"), (2, 7, "new")]
    assert not problems(shop)
    assert "token" not in shop.cli("status").output
    shop.ingest(invoice(4, 5, table="invoices_2030"), invoice("five", 6))
    assert shop.column("select reason from cdc.quarantine order by id") == ["unsupported", "malformed"]
    assert filed_in(database_url, SECRET) == set()


def test_message_that_cannot_be_stripped_is_unhealthy_until_the_remedy_is_followed(shop, declared_source):
    declare(shop, EXCLUDED)
    declared_source.run("create table invoices (id integer primary key, account integer, note text, token text)")
    declared_source.owner.execute(
        f"insert into invoices values (1, 7, 'lost', '{SECRET}');"
        "revoke select on invoices from reader; grant select (id, account, note, ctid, xmin) on invoices to reader"
    )

    shop.ingest(invoice(1, 1, note="lost")[:-9])

    assert not in_dump(shop, SECRET)
    assert "Quarantined as withheld: 1" in problems(shop)
    assert "`kdscdc snapshot --source" in problems(shop)
    succeed(shop, "snapshot", "--source", declared_source.url)
    shop.follow("quarantine discard")
    succeed(shop, "replay")
    succeed(shop, "verify", "--source", declared_source.url)
    assert not problems(shop)
    assert shop.notes() == [(1, 7, "lost")]
    assert not in_dump(shop, SECRET)


def test_task_that_read_the_declarations_before_the_exclusion_strips_too(shop):
    declare(shop, UNDECLARED)
    running = Warehouse(shop.connection, shop.pipeline)
    declare(shop, EXCLUDED)

    land(running, "changes", [invoice(1, 1)], Run())

    assert not in_dump(shop, SECRET)


def test_column_can_be_kept_again(shop):
    declare(shop, EXCLUDED)
    declare(shop, DECLARED)

    shop.ingest(invoice(1, 1))

    assert shop.column("select token from staging.shop_invoices") == [SECRET]


READERS = {
    "invoices": "select id, tenant_id, note, token from invoices",
    "uses": ("select tenant_id, token, count(*) as n from invoices group by 1, 2", {"key": ["tenant_id", "token"]}),
    "failing": (
        "select tenant_id, token, 1 / (count(*) - count(*)) as n from invoices where note = 'bad' group by 1, 2",
        {"key": ["tenant_id", "token"]},
    ),
    "past": (
        "select id, tenant_id, event_id, token as x from invoices_history",
        {"key": ["id", "event_id"], "strategy": "append_only"},
    ),
    "chained": ("select tenant_id, x, count(*) as n from past group by 1, 2", {"key": ["tenant_id", "x"]}),
}


def store_it_everywhere(shop):
    declare(shop, DECLARED, READERS)
    shop.ingest(*(invoice(n, n) for n in range(1, 121)), invoice(1, 200, "d"), batch_size=30)
    shop.ingest(invoice(2, 201, "u", note="bad"), *[invoice("x", 202), invoice(9, 203)[:-9]] * 2)
    shop.stage(invoice(3, 204, "u", note="pending", token=f"{SECRET}-2"))
    shop.land(invoice(4, 205, "u", note="unstaged"))
    shop.execute("analyze")


def exclude_it(shop, *options):
    for gone in ("uses", "failing"):
        for suffix in ("sql", "yaml"):
            (shop.settings["project_dir"] / "include" / "sql" / "shop" / f"{gone}.{suffix}").unlink()
    targets = {
        "invoices": NOTES.format("invoices"),
        "past": ("select id, tenant_id, event_id, note as x from invoices_history", READERS["past"][1]),
    }
    shop.write({"invoices": EXCLUDED}, targets)
    return shop.cli("db", "upgrade", *options)


def assert_it_is_gone(shop, database_url):
    assert not in_dump(shop, SECRET)
    assert sampled_in(shop, SECRET) == set()
    assert filed_in(database_url, SECRET) == set()
    shop.ingest()
    assert shop.notes()[:3] == [(2, 7, "bad"), (3, 7, "pending"), (4, 7, "unstaged")]
    assert shop.column("select reason from cdc.quarantine order by id") == ["malformed", "withheld"] * 2
    succeed(shop, "quarantine", "discard", *shop.column("select id from cdc.quarantine"), "--yes")
    succeed(shop, "verify")
    assert not problems(shop)


def test_excluding_a_column_later_removes_it_from_everywhere(shop, database_url):
    store_it_everywhere(shop)
    holders = {"staging.shop_invoices", "staging.shop_invoices_history", "cdc.quarantine", "curated.past"}
    assert holders <= sampled_in(shop, SECRET)
    assert holders | {"cdc.changed_keys", "cdc.set_aside"} <= filed_in(database_url, SECRET)

    done = exclude_it(shop)

    assert done.code == 0, done.output
    assert_it_is_gone(shop, database_url)


def test_purge_goes_on_after_a_kill_and_maintenance_ends_it(shop, database_url, monkeypatch):
    store_it_everywhere(shop)
    monkeypatch.setattr(purge, "STEP_IDS", 4)
    monkeypatch.setattr(purge, "STEP_PAGES", 2)
    take_step, steps = purge._step, []

    def die_now_and_then(warehouse):
        steps.append(take_step(warehouse))
        if steps[-1] and len(steps) % 3 == 1:
            raise KeyboardInterrupt
        return steps[-1]

    monkeypatch.setattr(purge, "_step", die_now_and_then)
    assert exclude_it(shop).code != 0
    assert "excluded columns of invoices may still be stored" in problems(shop)
    assert in_dump(shop, SECRET)

    while shop.cli("db", "upgrade", "--no-rebuild").code:
        assert len(steps) < 40
    succeed(shop, "refresh")
    apply_retention(shop.warehouse)

    assert len(steps) > 10
    assert_it_is_gone(shop, database_url)


def test_column_that_was_only_undeclared_leaves_landing_at_the_upgrade_that_status_asks_for(shop):
    declare(shop, UNDECLARED)
    shop.ingest(invoice(1, 1))
    assert "invoices.token" in shop.cli("status").output

    shop.write({"invoices": EXCLUDED})
    assert "invoices.token" not in problems(shop)
    shop.follow("db upgrade")

    assert not in_dump(shop, SECRET)
    assert not problems(shop)


def test_select_that_still_reads_it_is_named_and_nothing_changes(shop):
    declare(shop, DECLARED, {"tokens": READERS["invoices"]})
    shop.ingest(invoice(1, 1))

    refused = shop.declare({"invoices": EXCLUDED}, {"tokens": READERS["invoices"]})

    assert refused.code == 1
    assert "tokens" in refused.output
    assert shop.column("select token from curated.tokens") == [SECRET]


def test_reader_of_such_a_target_is_named_too(shop):
    declare(shop, DECLARED, {"tokens": READERS["invoices"], "copy": "select id, tenant_id, token from tokens"})
    shop.ingest(invoice(1, 1))

    refused = shop.declare({"invoices": EXCLUDED}, {"tokens": NOTES.format("invoices")})

    assert refused.code == 1
    assert "would keep the excluded invoices.token: tokens, copy." in refused.output


def test_other_losses_still_need_a_discard(shop):
    declare(shop, DECLARED, {"ids": "select id, tenant_id from invoices"})
    without_note = EXCLUDED | {"columns": {"id": "integer", "account": "integer"}}

    refused = shop.declare({"invoices": without_note}, {"ids": "select id, tenant_id from invoices"})

    assert "`kdscdc db upgrade --discard invoices.note`" in refused.output


def test_former_key_leaves_the_lists_of_keys(shop):
    targets = {"invoices": ("select token, tenant_id from invoices", {"key": "token"})}
    declare(shop, DECLARED | {"key": "token"}, targets)
    shop.ingest(invoice(1, 1), invoice(1, 2, "d"), invoice("x", 3), invoice(2, 4, token=f"{SECRET}-2"))
    succeed(shop, "erase", "invoices", f"{SECRET}-2", "--yes")

    declare(shop, EXCLUDED, None, "--discard", "invoices", "--yes")

    assert not in_dump(shop, SECRET)


@pytest.mark.parametrize("place", [{}, NO_COORDINATES, binlog()], ids=["lsn", "none", "shared"])
@pytest.mark.parametrize("before", [UNDECLARED, DECLARED], ids=["undeclared", "declared"])
def test_event_that_came_with_the_column_is_the_same_event_without_it(shop, before, place):
    def events(token):
        return [
            invoice(1, 1, token=token, **place),
            invoice(1, 1 if "pos" in place else 2, "u", note="paid", token=token, sent=3, **place),
            invoice(1, 1 if "pos" in place else 3, "u", note="sent", token=token, sent=4, **place),
            invoice(2, 5, token=token, **place),
        ]

    history = "select _event_id, note from staging.shop_invoices_history order by 1, 2"
    declare(shop, before)
    shop.ingest(*events(SECRET))
    first = shop.rows(history)
    declare(shop, EXCLUDED)

    succeed(shop, "replay")
    shop.ingest(*events(SECRET)[2:])
    shop.ingest(*events(None)[2:])

    assert len(first) == 4
    assert shop.rows(history) == first
    assert shop.notes() == [(1, 7, "sent"), (2, 7, "new")]
    assert not problems(shop)
