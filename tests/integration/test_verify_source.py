"""`kdscdc verify --source`, and what `status` then says."""

import itertools
import json
import time

import pytest

from kdscdc.inspection import source_comparison, suspects
from kdscdc.intake.polls import record_poll
from kdscdc.source.scanning import scans
from kdscdc.staging.read_rows import ReadRows
from tests.support.source import SHOP, SourceDatabase

VALUES = [
    # The source's type, the declared one, a value there, the same as Debezium sends it, and another value.
    (
        "json",
        "json",
        """'{"b": 1,  "a": "\\u0000", "c": "\\\\u0000"}'""",
        '{"b": 1,  "a": "\\u0000", "c": "\\\\u0000"}',
        "'{}'",
    ),
    ("jsonb", "jsonb", """'{"a": 1.50}'""", '{"a": 1.50}', """'{"a": 2}'"""),
    ("hstore", "hstore", "'a=>1, b=>NULL'", '{"a":"1","b":null}', "'a=>2'"),
    ("char(4)", "text", "'ab'", "ab  ", "'abc'"),
    ("char(4)", "char(4)", "'ab'", "ab  ", "'abc'"),
    ("mood", "text", "'sad'", "sad", "'glad'"),
    ("mood[]", "text[]", "'{sad,NULL}'", ["sad", None], "'{sad}'"),
    ("citext", "text", "'Bob'", "Bob", "'bob'"),
    ("inet", "text", "'10.0.0.1'", "10.0.0.1", "'10.0.0.1/8'"),
    ("int4range", "text", "'[1,3]'", "[1,4)", "'[1,3)'"),
    ("boolean", "text", "true", True, "false"),
    ("text", "text", "E'a\\tb\\\\ \"é%\\n'", 'a\tb\\ "é%\n', "''"),
    ("text", "varchar(3)", "''", "", "null"),
    ("interval", "interval", "'36 hours'", 36 * 3600 * 10**6, "'37 hours'"),
    ("interval", "interval", "'1 mon -1 day'", "P0Y1M-1DT0H0M0S", "'29 days'"),
    ("real", "real", "0.1", 0.1, "0.10000001"),
    ("real", "double precision", "0.1", 0.1, "'NaN'"),
    ("float8", "double precision", "0.30000000000000004", 0.30000000000000004, "0.3"),
    ("numeric", "numeric", "1.500", {"scale": 1, "value": "Dw=="}, "-1.5"),
    ("numeric[]", "numeric[]", "'{1.500}'", [{"scale": 1, "value": "Dw=="}], "'{}'"),
    ("price", "numeric(6, 2)", "0.15", "Dw==", "0.16"),
    ("price[]", "numeric(8, 2)[]", "'{0.15}'", ["Dw=="], "null"),
    ("money", "numeric(19, 2)", "0.15", "Dw==", "0.16"),
    ("smallint", "bigint", "5", 5, "6"),
    ("bigint[]", "integer[]", "'{1,2}'", [1, 2], "'{2,1}'"),
    ("integer[]", "jsonb", "'{1,2}'", [1, 2], "'{2,1}'"),
    ("bytea", "bytea", "'\\x00ff'", "AP8=", "'\\x00'"),
    ("bit(3)", "bit(3)", "'101'", "BQ==", "'100'"),
    ("timetz", "time", "'12:00+02'", "10:00:00Z", "'12:00+03'"),
    ("timestamp(3)", "timestamp(3)", "'2030-01-01'", 1893456000000, "'infinity'"),
    ("timestamptz", "timestamptz", "'2030-01-01 02:00+02'", "2030-01-01T00:00:00Z", "'2030-01-01 02:00+03'"),
    ("date", "date", "'2030-01-01'", 21915, "'0044-03-15 BC'"),
]


def verify(shop, source, *options):
    return shop.cli("verify", "--source", source.url, *options)


def proofs(shop):
    found = json.loads(shop.cli("status", "--json").stdout)["pipelines"]["shop"]["proofs"]
    return {each["table"]: each for each in found}


def between_looks(monkeypatch, *actions):
    """Each pause of the grace period runs the next action, and takes no time."""
    waiting = list(actions)

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            if waiting:
                waiting.pop(0)()

    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 3)
    monkeypatch.setattr(source_comparison, "time", clock := Clock())
    return clock


def test_values_equal_the_streams_in_every_type_and_a_change_of_any_is_found(shop, source, monkeypatch):
    source.execute(f"""
        create extension hstore; create extension citext;
        create type mood as enum ('sad', 'glad'); create domain price as numeric(6, 2);
        alter role {source.name} set intervalstyle = 'iso_8601'; alter role {source.name} set extra_float_digits = -3;
        alter role {source.name} set bytea_output = 'escape'; alter role {source.name} set timezone = 'Asia/Tokyo'
    """)
    source.execute(
        f"create table things (id int primary key, {', '.join(f'c{n} {v[0]}' for n, v in enumerate(VALUES))})"
    )
    columns = {"id": "integer"} | {f"c{n}": each[1] for n, each in enumerate(VALUES)}
    assert shop.declare({"things": {"key": "id", "columns": columns}}).code == 0
    messages = [json.loads(source.change("things", "c", {"id": n})) for n in range(len(VALUES))]
    for n, (message, (_, _, value, sent, _)) in enumerate(zip(messages, VALUES, strict=True)):
        source.execute(f"update things set c{n} = {value} where id = {n}")
        message["after"] = dict.fromkeys(columns) | {"id": n, f"c{n}": sent}
    shop.ingest(*(json.dumps(message).encode() for message in messages))

    done = verify(shop, source)
    assert done.code == 0, done.output

    for n, (*_, other) in enumerate(VALUES):
        source.execute(f"update things set c{n} = {other} where id = {n}")
    assert f"{len(VALUES)} rows differ" in verify(shop, source).output
    repaired = shop.cli("snapshot", "--source", source.url)
    assert repaired.code == 0, repaired.output
    shop.execute("truncate staging.shop_things")
    monkeypatch.delattr(ReadRows, "write")  # A first load must take every type the quick way.
    assert shop.cli("snapshot", "--source", source.url).code == 0
    assert verify(shop, source).code == 0


@pytest.mark.parametrize(("kind", "sent"), [("integer[]", [1]), ("numeric[]", [{"scale": 0, "value": "AQ=="}])])
def test_an_arrays_lower_bound_that_the_stream_drops_is_found_and_repaired(shop, source, kind, sent):
    source.execute(f"create table things (id int primary key, sizes {kind})")
    shop.declare({"things": {"key": "id", "columns": {"id": "integer", "sizes": kind}}})
    message = json.loads(source.change("things", "c", {"id": 1, "sizes": "[0:0]={1}"}))
    shop.ingest(json.dumps(message | {"after": {"id": 1, "sizes": sent}}).encode())

    output = verify(shop, source).output
    assert "1 (other values)" in output and "No drift" not in output

    assert shop.cli("snapshot", "--source", source.url).code == 0
    assert (shop.value("select sizes[0] from staging.shop_things"), verify(shop, source).code) == (1, 0)


@pytest.mark.parametrize(("value", "code"), [("{1,2}", 0), ("{}", 0), ("[0:1]={1,2}", 1), ("{{1},{2}}", 1)])
def test_an_array_that_would_lose_its_bounds_as_it_is_converted_does_not_fit(shop, source, value, code):
    source.execute(f"create table things (id int primary key, sizes real[]); insert into things values (1, '{value}')")
    shop.declare({"things": {"key": "id", "columns": {"id": "integer", "sizes": "double precision[]"}}})

    done = shop.cli("snapshot", "--source", source.url)

    assert (done.code, shop.is_healthy()) == (code, not code), done.output


def test_differing_keys_are_named_and_unhealthy_until_repaired(shop, source):
    shop.declare()
    shop.ingest(*(source.invoice(n) for n in (1, 2, 3)))
    assert verify(shop, source).code == 0
    proved = proofs(shop)["invoices"]["proved_at"]
    source.invoice(1, "u", note="private"), source.invoice(2, "d"), source.invoice(4)

    done = verify(shop, source)

    assert done.code == 1
    assert "1 (other values); 2 (not at the source); 4 (missing)" in done.output
    assert "private" not in done.output
    status = shop.cli("status")
    assert (status.code, "1 (other values)" in status.output, "Last proved equal" in status.output) == (1, True, True)
    assert proofs(shop)["invoices"]["proved_at"] == proved
    assert shop.cli("snapshot", "--source", source.url).code == 0
    assert shop.is_healthy()
    assert proofs(shop)["invoices"]["proved_at"] > proved


def test_without_a_source_it_says_what_it_compared(shop, source):
    shop.declare()
    shop.ingest(source.invoice(1))

    assert "compared with staging only" in shop.cli("verify").output
    assert "staging only" not in verify(shop, source).output
    shop.execute("delete from curated.invoices")
    assert verify(shop, source).code == 1


def test_tenant_is_compared_alone_and_proves_no_table(shop, source):
    shop.declare()
    shop.ingest(source.invoice(1), source.invoice(2, account=8))
    source.line(1, invoice_id=2)

    assert (verify(shop, source, "--tenant", "7").code, verify(shop, source, "--tenant", "8").code) == (0, 1)
    assert proofs(shop) == {}


def test_it_descends_only_into_ranges_that_differ(shop, source, monkeypatch):
    shop.declare()
    source.execute("insert into invoices select n, 7, 'note' from generate_series(1, 20000) as n")
    assert shop.cli("snapshot", "--source", source.url).code == 0
    assert shop.cli("erase", "invoices", "5", "--yes").code == 0
    listed, copy = [], scans.Scan._copy
    monkeypatch.setattr(suspects, "FEW_ROWS", 5)
    monkeypatch.setattr(scans, "HASHED_PAGES", 40)
    monkeypatch.setattr(scans.Scan, "_copy", lambda *given: (listed.append(each) or each for each in copy(*given)))

    assert (verify(shop, source).code, listed) == (0, [])
    source.execute("update invoices set note = 'lost' where id in (77, 19000)")

    assert "19000 (other values); 77 (other values)" in verify(shop, source).output
    assert b"".join(listed).count(b"\n") <= 5


def test_other_encoding_and_collation_compare_equal(shop, postgres):
    with SourceDatabase(postgres, "template template0 encoding 'LATIN1' locale 'C'") as source:
        source.execute(SHOP + 'create table words ("a%b" text collate "und-x-icu", n numeric, primary key ("a%b", n))')
        source.execute("insert into words values ('é', 1.0), ('Z', 2), ('a,b', 3), ('', 4), ('NULL', 5)")
        shop.declare({"words": {"key": ["a%b", "n"], "columns": {"a%b": "text", "n": "numeric"}}})
        assert shop.cli("snapshot", "--source", source.url).code == 0
        assert verify(shop, source).code == 0

        source.execute("delete from words where n = 1")

        assert "é,1 (not at the source)" in verify(shop, source, "--grace", "0").output


def test_change_that_is_still_in_the_queue_raises_no_alarm(shop, source, monkeypatch):
    shop.declare()
    shop.ingest(source.invoice(1), source.invoice(2))
    queued = [source.invoice(1, "u", note="queued"), source.invoice(2, "d"), source.invoice(3)]
    record_poll(shop.warehouse, "changes", None)
    between_looks(monkeypatch, *[lambda: None] * 7, lambda: shop.ingest(*queued))

    assert verify(shop, source).code == 0


@pytest.mark.parametrize(("delivers", "code"), [(True, 0), (False, 1)])
def test_row_that_never_rests_differs_only_if_the_stream_does_not_carry_it(shop, source, monkeypatch, delivers, code):
    shop.declare()
    shop.ingest(source.invoice(1))
    queue = [source.invoice(1, "u", note=note) for note in "abc"]

    def traffic():
        queue.extend(source.invoice(1, "u", note=str(time.time())) for _ in range(2))
        if delivers:
            shop.ingest(queue.pop(0), queue.pop(0))

    between_looks(monkeypatch, *[traffic] * 100)

    assert verify(shop, source, "--grace", "10").code == code


@pytest.mark.parametrize(("is_lost", "code"), [(True, 1), (False, 0)], ids=["lost", "late"])
@pytest.mark.parametrize("changes", [1, 100], ids=["changes once", "never rests"])
def test_lost_value_differs_though_the_stream_carries_the_rest_of_its_row(
    shop, source, monkeypatch, changes, is_lost, code
):
    shop.declare()
    shop.ingest(source.invoice(1))
    large, accounts = source.invoice(1, "u", note="large"), itertools.count(100)

    def traffic():
        earlier, latest = (
            source.invoice(1, "u", account=next(accounts), note="large", unchanged=["note"]) for _ in range(2)
        )
        shop.ingest(earlier if changes > 1 else latest)

    between_looks(monkeypatch, traffic, lambda: is_lost or shop.ingest(large), *[traffic] * (changes - 1))
    done = verify(shop, source, "--grace", "10")

    assert (done.code, "1 (other values)" in done.output) == (code, is_lost)


def test_value_that_changes_late_in_a_busy_row_gets_a_whole_grace_period(shop, source, monkeypatch):
    shop.declare()
    shop.ingest(source.invoice(1))
    queue = [source.invoice(1, "u", account=8)]
    record_poll(shop.warehouse, "changes", None)

    def change():
        shop.ingest(queue.pop())
        queue.append(source.invoice(1, "u", account=8, note="late"))

    # The pauses end after 0.25, 0.75, 1.75, 3.75, 7.75 and 15.75 seconds.
    between_looks(monkeypatch, *[lambda: None] * 4, change, lambda: shop.ingest(queue.pop()))

    assert verify(shop, source, "--grace", "10").code == 0


def test_snapshot_repairs_a_busy_row_though_the_stream_is_far_behind(shop, source, monkeypatch):
    shop.declare()
    shop.ingest(source.invoice(1))
    source.invoice(1, "u", note="lost")
    fingerprints, notes = scans.Scan.fingerprints, itertools.count()

    def after_another_change(*given, **options):
        source.invoice(1, "u", note=str(next(notes)))
        return fingerprints(*given, **options)

    monkeypatch.setattr(scans.Scan, "fingerprints", after_another_change)
    between_looks(monkeypatch)

    assert shop.cli("snapshot", "--source", source.url, "--grace", "10").code == 0
    assert shop.notes()[0][2].isdigit()


def test_key_that_the_two_sides_spell_differently_is_one_row(shop, source):
    source.execute("create extension citext; create table teams (id citext primary key)")
    shop.declare({"teams": {"key": "id", "columns": {"id": "citext"}}})
    shop.ingest(source.change("teams", "c", {"id": "night"}))
    source.execute("update teams set id = 'NIGHT'")

    assert "differ from the source: 1." in verify(shop, source).output


def test_it_does_not_sit_out_the_grace_period_when_nothing_moves(shop, source, monkeypatch):
    shop.declare()
    shop.ingest(source.invoice(1))
    source.invoice(2)
    clock = between_looks(monkeypatch)

    assert verify(shop, source, "--grace", "3600").code == 1
    assert clock.now < 10


def test_rate_spreads_the_read_over_time(shop, source, monkeypatch):
    shop.declare()
    source.execute("insert into invoices select n, 7, 'note' from generate_series(1, 5000) as n")
    assert shop.cli("snapshot", "--source", source.url).code == 0
    monkeypatch.setattr(scans, "time", clock := between_looks(monkeypatch))

    assert verify(shop, source, "--rate", "500").code == 0
    assert 9 <= clock.now <= 12


def test_named_source_connection_changes_the_remedy(shop, source):
    shop.declare(source_connection="shop_source")
    shop.ingest(source.invoice(1, "u", unchanged=["note"]))

    output = shop.cli("status").output

    assert "trigger shop_reconcile, or run `kdscdc snapshot --source - --table invoices" in output
    assert "never" in output and "debezium_signal" not in output


def test_row_that_has_no_tenant_fails_the_comparison_until_it_has_one(shop, source):
    shop.declare()
    shop.ingest(source.invoice(1), source.line(1, invoice_id=9))

    done = verify(shop, source)
    assert (done.code, "by 1 rows that still have no tenant" in done.output) == (1, True)
    assert "No drift" not in done.output
    assert "has no tenant for 9" in shop.cli("trace", 1).output and "tore" not in shop.cli("trace", 1).output
    assert verify(shop, source, "--tenant", 7).code == 0

    shop.ingest(source.invoice(9))
    assert verify(shop, source).code == 0


def test_unknown_tenant_is_an_error_and_never_called_equal(shop, source):
    shop.declare()
    shop.ingest(source.invoice(1))

    done = verify(shop, source, "--tenant", 99)

    assert (done.code, "equals" in done.output, "has the tenant 99" in done.output) == (1, False, True)
