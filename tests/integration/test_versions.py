"""Versions, from Debezium's messages and from reads of a source."""

import itertools
import json

import pytest

from kdscdc.db.runs import Run
from kdscdc.repair.epochs import start_epoch
from kdscdc.repair.snapshot import _Read
from kdscdc.routing import sweeps
from tests.support.leaks import in_dump, sampled_in
from tests.support.shop import INVOICES, LINES, binlog, event, invoice, line
from tests.support.versioned_shop import VERSIONED, declarations, ticks, versions

LEFT_OUT = "__debezium_unavailable_value"


def declare(shop, *versioned, options=(), changed=None, more_targets=None, **fields):
    tables, targets = declarations(*versioned)
    tables |= {name: tables[name] | change for name, change in (changed or {}).items()}
    done = shop.declare(tables, targets | (more_targets or {}), *options, **fields)
    assert done.code == 0, done.output


def run(shop, *arguments):
    done = shop.cli(*arguments)
    assert done.code == 0, done.output
    return done.output


def of_rows(messages, first):
    """The same messages for other rows: `first` is added to each id and link."""
    for message in map(json.loads, messages):
        for row in filter(None, (message["before"], message["after"])):
            row |= {name: row[name] + first for name in ("id", "invoice_id") if name in row}
        for name in ("lsn", "pos"):
            message["source"] |= {name: message["source"][name] + first} if message["source"].get(name) else {}
        if message["source"]["lsn"]:
            message["source"]["sequence"] = json.dumps([str(message["source"]["lsn"])] * 2)
        yield json.dumps(message).encode()


def in_every_order(shop, messages, table="invoices"):
    """The versions that the messages give, one a batch, provided that all orders and a double of each agree."""
    orders = [list(of_rows(order, 100 * n)) for n, order in enumerate(itertools.permutations(messages))]
    for batch in [*zip(*orders, strict=True)] * 2:
        shop.ingest(*batch)
    by_order = itertools.groupby(ticks(shop, table), lambda row: row[0] // 100)
    results = [tuple((key % 100, *rest) for key, *rest in rows) for _, rows in by_order]
    assert len(results) == len(orders)
    [result] = set(results)
    return list(result)


def test_large_value_is_filled_in_across_a_change_of_key_in_any_order(shop):
    declare(shop, "invoices")
    messages = [invoice(1, 1, note="large"), invoice(1, 2, "u", 8, LEFT_OUT), invoice(1, 3, "d")]
    messages += [invoice(2, 3, "c", 8, LEFT_OUT), invoice(2, 4, "u", 7, LEFT_OUT)]

    assert in_every_order(shop, messages) == [
        (1, 7, "large", 1, 2),
        (1, 8, "large", 2, 3),
        (2, 8, "large", 3, 4),
        (2, 7, "large", 4, None),
    ]


def test_move_of_a_parent_without_versions_starts_one_of_its_child_in_any_order(shop):
    declare(shop, "lines")
    messages = [invoice(1, 1, note="private"), line(1, 2), invoice(1, 3, "u", 8), invoice(1, 4, "u", 7)]

    assert in_every_order(shop, [*messages, invoice(1, 5, "d")], "lines") == [
        (1, 7, "line", 2, 3),
        (1, 8, "line", 3, 4),
        (1, 7, "line", 4, None),
    ]
    assert shop.rows('select count(note) from staging."shop_invoices/ledger"') == [(0,)]


def test_child_is_under_no_tenant_before_anything_is_known_of_its_parent(shop):
    declare(shop, "lines")
    shop.ingest(line(1, 1, note="of whoever had it"), line(1, 2, "u"), invoice(1, 3, "u", 8))

    assert ticks(shop, "lines") == [(1, 8, "line", 3, None)]


def test_long_mysql_statement_follows_the_change_that_it_waited_for(shop):
    declare(shop, "invoices")
    messages = [invoice(1, 1, **binlog(pos=1)), invoice(1, 5, "u", note="short", **binlog(pos=2))]
    messages += [invoice(1, 3, "u", note="long", sent=6, **binlog(pos=3)), invoice(1, 7, "d", **binlog(pos=4))]

    assert in_every_order(shop, messages) == [(1, 7, "new", 1, 5), (1, 7, "long", 5, 7)]


def test_events_of_a_restarted_log_follow_the_earlier_ones_and_a_new_epoch_adds_none(shop):
    declare(shop, "invoices")
    low = {"lsn": 1, "sequence": '["1", "1"]'}
    shop.ingest(invoice(1, 10), invoice(1, 20, "u", note="after", **low), batch_size=1)
    expected = [(1, 7, "new", 10, 20), (1, 7, "after", 20, None)]
    assert ticks(shop) == expected

    [(since,)] = shop.rows("select max(valid_from) from curated.past_invoices")
    start_epoch(shop.warehouse, "shop", since, Run())
    shop.ingest()
    assert ticks(shop) == expected
    assert shop.rows('select count(*) from staging."shop_invoices/ledger"') == [(2,)]


def test_value_that_cannot_be_stored_hides_its_versions_from_its_readers_until_a_replay(shop):
    def with_note(kind):
        changed = {"invoices": {"columns": INVOICES["columns"] | {"note": kind}}}
        ids = ("select id, valid_from from invoices_versions", {"key": None})
        declare(shop, "invoices", changed=changed, more_targets={"ids": ids})

    with_note("varchar(3)")
    shop.ingest(invoice(1, 1), invoice(1, 2, "u", note="too long"), invoice(1, 3, "u", 8, LEFT_OUT))
    assert ticks(shop) == [(1, 7, "new", 1, 2)]
    assert shop.rows("select count(*) from curated.ids") == [(3,)]

    with_note("text")
    run(shop, "replay")
    assert ticks(shop) == [(1, 7, "new", 1, 2), (1, 7, "too long", 2, 3), (1, 8, "too long", 3, None)]


def test_kafka_tombstone_ends_a_version_unless_its_row_is_sent_again(shop):
    declare(shop, "invoices")
    tombstone = json.dumps({"kafka_tombstone": {"topic": "shop.public.invoices", "key": "eyJpZCI6IDF9"}}).encode()
    shop.ingest(invoice(1, 1), invoice(1, 2, "d"), tombstone, invoice(1, 3), tombstone, invoice(1, 3), batch_size=1)
    assert ticks(shop) == [(1, 7, "new", 1, 2), (1, 7, "new", 3, None)]

    shop.ingest(tombstone)
    ended = ticks(shop)
    run(shop, "replay")

    assert ended[1][3] == 3 < ended[1][4]
    assert ticks(shop) == ended


def test_debezium_snapshot_adds_no_version_of_an_equal_row_and_ends_a_row_that_it_lacks(shop):
    def read(number, mark):
        return invoice(number, 100, "r", snapshot=mark, sent=100 + number, lsn=100, sequence='[null,"100"]')

    declare(shop, "invoices")
    shop.ingest(*(invoice(number, number) for number in (1, 2, 3)), read(3, "last"), batch_size=3)

    run(shop, "unconfirmed", "--yes")
    shop.ingest(read(1, "first"))

    assert ticks(shop) == [(1, 7, "new", 1, None), (2, 7, "new", 2, 100), (3, 7, "new", 3, None)]


def test_reread_corrects_versions_and_takes_back_those_of_a_misread_key(shop):
    def reading(mode):
        fees = {"key": "code", "columns": {"code": "bytea", "note": "bytea"}} | VERSIONED
        select = "select encode(code, 'hex') as code, encode(note, 'hex') as note from fees_versions"
        assert shop.declare({"fees": fees}, {"past": (select, {"key": None})}, binary_handling_mode=mode).code == 0

    reading("hex")
    rows = [{"code": code, "note": note} for code in ("", "abcd") for note in ("0000", "abcd")]
    shop.ingest(*(event("fees", row, tick, "u") for tick, row in enumerate(rows, 1)))
    reading("base64")

    run(shop, "replay", "--reread")

    expected = [(code, note) for code in ("", "69b71d") for note in ("69b71d", "d34d34")]
    assert shop.rows("select code, note from curated.past order by 1, 2") == expected


def test_versions_that_are_turned_on_during_a_truncates_sweep_end_at_that_truncate(shop, monkeypatch):
    monkeypatch.setattr(sweeps, "STEP_ROWS", 1)
    declare(shop)
    shop.ingest(*(invoice(number, 1) for number in range(9)))
    shop.stage(event("invoices", None, 2, "t"))
    assert sweeps.unfinished(shop.warehouse)

    declare(shop, "invoices")
    shop.ingest()
    run(shop, "refresh")

    assert {row[1:] for row in ticks(shop)} == {(7, "new", 1, 2)}


def test_parent_that_all_schemas_share_moves_the_versions_of_each(shop):
    tables, targets = declarations("lines")
    assert shop.declare({"invoices": INVOICES, "lines": tables["lines"] | {"source": "*.lines"}}, targets).code == 0

    shop.ingest(line(1, 2, schema="a"), line(2, 2, schema="b"), invoice(1, 3, "u", 8), invoice(1, 1), batch_size=1)

    assert ticks(shop, "lines") == [each for n in (1, 2) for each in [(n, 7, "line", 2, 3), (n, 8, "line", 3, None)]]


def test_targets_own_tests_can_give_versions(shop):
    current = ("select id, note from lines_versions where valid_to is null", {"key": None})
    declare(shop, "lines", more_targets={"current": current})
    old = {"id": 1, "note": "old", "valid_from": "2026-01-01", "valid_to": "2026-02-01"}
    given = {"lines_versions": [old, {"id": 1, "note": "new", "valid_from": "2026-02-01"}]}
    tests = {"only the open one": {"given": given, "expect": [{"id": 1, "note": "new"}]}}
    (shop.settings["project_dir"] / "include/sql/shop/current.tests.yaml").write_text(json.dumps(tests))

    assert "1 passed" in run(shop, "test")


def test_replay_repairs_a_target_of_versions(shop):
    declare(shop, "invoices")
    shop.ingest(invoice(1, 1), invoice(1, 2, "d"))
    shop.connection.execute("delete from curated.past_invoices")

    run(shop, "replay")

    assert ticks(shop) == [(1, 7, "new", 1, 2)]


def test_erasure_reaches_versions_and_those_of_a_former_key_and_nothing_brings_them_back(shop):
    declare(shop, "invoices", "lines")
    secret = [invoice(1, 1, note="secret"), invoice(1, 2, "d"), invoice(2, 2, note="secret")]
    shop.ingest(*secret, invoice(1, 3, note="of another"), line(1, 3, invoice_id=2))
    # Landing no longer shows the change of key.
    shop.connection.execute("delete from cdc.landing; delete from cdc.batches; analyze")

    assert "1 versions" in run(shop, "erase", "invoices", "2", "--yes")
    assert not in_dump(shop, "secret")
    assert not sampled_in(shop, "secret")

    shop.ingest(*secret, invoice(2, 4, "u", 8, "secret"))
    run(shop, "replay")
    assert ticks(shop) == [(1, 7, "of another", 3, None)]
    assert ticks(shop, "lines") == [(1, 7, "line", 3, 4), (1, 8, "line", 4, None)]


def test_versions_that_are_turned_on_start_with_the_staged_rows_and_go_only_by_consent(shop):
    declare(shop)
    shop.ingest(invoice(1, 1), line(1, 2), line(2, 2), invoice(1, 3, "u", 8), line(2, 4, "d"), line(3, 5))

    declare(shop, "lines")
    shop.ingest(line(1, 6, "u", note=LEFT_OUT), invoice(1, 7, "u", 7, "kept"))
    declare(shop, "invoices", "lines")
    run(shop, "refresh")
    of_lines = [(1, 8, "line", 3, 7), (1, 7, "line", 7, None), (3, 8, "line", 5, 7), (3, 7, "line", 7, None)]
    assert (ticks(shop), ticks(shop, "lines")) == ([(1, 7, "kept", 7, None)], of_lines)

    for file in (shop.settings["project_dir"] / "include/sql/shop").glob("past_invoices.*"):
        file.unlink()
    assert "--discard invoices_versions" in shop.declare(*declarations("lines")).output
    declare(shop, "lines", options=("--discard", "invoices_versions", "--discard", "past_invoices", "--yes"))
    shop.ingest(invoice(1, 8, "u", 9))
    assert ticks(shop, "lines")[-1] == (3, 9, "line", 8, None)
    assert shop.rows('select count(note) from staging."shop_invoices/ledger"') == [(0,)]


def test_renamed_retyped_and_excluded_columns_reach_the_versions(shop):
    columns = {"id": "integer", "account": "integer", "memo": "varchar(9)", "card": "text"}
    shop.declare({"invoices": INVOICES | VERSIONED | {"columns": columns}}, {"ids": "select id from invoices"})
    row = {"id": 1, "account": 7, "memo": "large", "card": "secret"}
    shop.ingest(event("invoices", row, 1), event("invoices", row | {"card": "secret 2", "memo": LEFT_OUT}, 2, "u"))

    columns = {"id": "bigint", "account": "bigint", "note": "text"}
    changed = {"columns": columns, "former_names": {"note": "memo"}, "excluded_columns": ["card"]}
    declare(shop, "invoices", changed={"invoices": changed})
    run(shop, "refresh")
    shop.ingest(invoice(1, 3, "u", 2**40, LEFT_OUT))

    assert ticks(shop) == [(1, 7, "large", 1, 3), (1, 2**40, "large", 3, None)]
    assert not in_dump(shop, "secret")


def test_version_shows_once_its_own_tenant_has_a_mapping(shop):
    declare(shop, "lines", tenant_mapping="shop")
    shop.ingest(invoice(1, 1), line(1, 1), invoice(1, 2, "u", 8))
    assert ticks(shop, "lines") == []

    shop.map_stores("store_guid,company_id,timezone,day_starts_at\n7,acme,UTC,00:00\n")
    shop.ingest()

    assert ticks(shop, "lines") == [(1, 7, "line", 1, 2)]


def test_versions_with_no_tenant_follow_when_null(shop):
    def choose(choice):
        declare(shop, "lines", changed={"invoices": {"route": {"tenant": "account", "when_null": choice}}})
        run(shop, "refresh")
        return ticks(shop, "lines")

    choose("ignored")
    shop.ingest(invoice(1, 1), line(1, 1), invoice(1, 2, "u", None), invoice(1, 3, "u", 8))
    assert ticks(shop, "lines") == [(1, 7, "line", 1, 2), (1, 8, "line", 3, None)]
    assert choose("shared") == [(1, 7, "line", 1, 2), (1, None, "line", 2, 3), (1, 8, "line", 3, None)]


def test_join_of_versions_stays_inside_the_tenant_and_a_move_is_no_crossing(shop):
    select = "select l.id, i.note from lines_versions as l join {} as i on i.id = l.invoice_id"
    joined = {
        name: (select.format(read), {"key": None}) for name, read in [("a", "invoices_versions"), ("b", "invoices")]
    }
    declare(shop, "invoices", "lines", more_targets=joined)
    shop.ingest(invoice(1, 1, note="of 7"), line(1, 1), invoice(1, 2, "u", 8, "of 8"), batch_size=1)

    assert shop.rows("select tenant_id, note from curated.a order by 1") == [(7, "of 7"), (8, "of 8")]
    assert shop.rows("select tenant_id, note from curated.b") == [(8, "of 8")]
    assert "crosses" not in shop.cli("status").output
    assert "past_lines" in run(shop, "trace", "1")
    run(shop, "verify")


def test_table_that_has_its_own_valid_from_and_no_tenant_has_versions_too(shop):
    prices = {"key": ["code", "valid_from"], "columns": {"code": "citext", "valid_from": "date", "cents": "integer"}}
    select = "select code::text, valid_from, cents, _valid_to is null as is_current from prices_versions"
    assert shop.declare({"prices": prices | VERSIONED}, {"past": (select, {"key": None})}).code == 0
    row = {"code": "Night", "valid_from": 0, "cents": 1}
    shop.ingest(event("prices", row | {"code": "night", "cents": 2}, 2, "u"), event("prices", row, 1), batch_size=1)

    found = shop.rows("select code, cents, is_current from curated.past order by 2")
    assert found == [("Night", 1, False), ("night", 2, True)]


def test_change_reads_few_rows_however_long_the_past_is(shop):
    def rows_read():
        shop.connection.execute("select pg_stat_force_next_flush()")
        counts = "sum(pg_stat_get_tuples_returned(oid))"
        [(count,)] = shop.rows(f"select {counts} from pg_class where relnamespace = 'staging'::regnamespace")
        return count

    declare(shop, "invoices", "lines")
    shop.ingest(invoice(1, 1), line(1, 1))
    shop.ingest(*(each(1, tick, "u", note=str(tick)) for tick in range(2, 1000) for each in (invoice, line)))
    before = rows_read()

    shop.ingest(line(1, 1000, "u"), invoice(1, 1001, "u", 8, LEFT_OUT))

    assert rows_read() - before < 100
    assert ticks(shop, "lines")[-2:] == [(1, 7, "line", 1000, 1001), (1, 8, "line", 1001, None)]


class TestReads:
    @pytest.fixture(autouse=True)
    def loaded(self, shop, source):
        self.shop, self.source = shop, source
        tables, targets = declarations("invoices", "lines")
        shop.declare({"invoices": tables["invoices"], "lines": LINES | VERSIONED}, targets)

    def snapshot(self):
        """Returns the time of the read."""
        run(self.shop, "snapshot", "--source", self.source.url, "--yes")
        [(time,)] = self.shop.rows('select max(_at) from staging."shop_invoices/ledger" where _until > 0')
        return time

    def notes(self):
        return [(key, note, start, end) for key, _, _, note, start, end in versions(self.shop, "invoices")]

    def test_difference_that_a_snapshot_finds_starts_at_that_read(self):
        for number in (1, 2, 3):
            self.source.invoice(number)
        load = self.snapshot()
        self.source.invoice(1, "u", note="lost")
        self.source.invoice(2, "d")

        repair = self.snapshot()

        assert load < repair
        assert self.notes() == [
            (1, "new", load, repair),
            (1, "lost", repair, None),
            (2, "new", load, repair),
            (3, "new", load, None),
        ]

    def test_late_event_from_before_a_read_does_not_outlast_that_read(self):
        self.source.invoice(1)
        load = self.snapshot()
        late = [self.source.invoice(1, "u", note="brief"), self.source.invoice(2)]
        # These two are lost, so the read finds rows 1 and 2 as staging has them.
        self.source.invoice(1, "u")
        self.source.invoice(2, "d")
        self.source.invoice(3)
        read = self.snapshot()

        self.shop.ingest(*late)

        first, second = (json.loads(each)["source"]["ts_us"] for each in late)
        expected = [(1, "new", load, first), (1, "brief", first, read), (1, "new", read, None)]
        assert self.notes() == [*expected, (2, "new", second, read), (3, "new", read, None)]

    def test_late_event_from_before_a_read_gives_no_large_value_to_later_versions(self):
        self.source.invoice(1, note="large")
        self.snapshot()
        late = self.source.invoice(1, "u", note="brief")
        self.source.invoice(1, "u", note="large")
        self.snapshot()

        self.shop.ingest(self.source.invoice(1, "u", 8, "large", unchanged=["note"]), late, batch_size=1)

        assert [row[1:4] for row in versions(self.shop, "invoices")] == [
            (7, 7, "large"),
            (7, 7, "brief"),
            (8, 8, "large"),
        ]

    def test_change_that_a_read_saw_early_starts_at_its_own_time(self, monkeypatch):
        self.source.invoice(1)
        load, during, run_read = self.snapshot(), [], _Read.run

        def beside_a_change(*arguments):
            during.append(self.source.invoice(1, "u", note="during"))
            run_read(*arguments)

        monkeypatch.setattr(_Read, "run", beside_a_change)
        self.snapshot()
        self.shop.ingest(*during)

        changed = json.loads(during[0])["source"]["ts_us"]
        assert self.notes() == [(1, "new", load, changed), (1, "during", changed, None)]

    @pytest.mark.parametrize("before_the_load", [0, 1, 3])
    def test_event_from_before_the_load_has_the_large_value_that_the_load_found(self, before_the_load):
        self.source.invoice(1, note="large")
        self.source.invoice(2, note="unknown")
        messages = [self.source.invoice(n, "u", 8, "large", unchanged=["note"]) for n in (1, 2)]
        messages.append(self.source.invoice(2, "u", 8, "later"))
        self.shop.ingest(*messages[:before_the_load])
        self.snapshot()
        self.shop.ingest(*messages[before_the_load:], batch_size=1)

        times = [json.loads(each)["source"]["ts_us"] for each in messages]
        assert self.notes() == [(1, "large", times[0], None), (2, None, *times[1:]), (2, "later", times[2], None)]

    def test_load_of_a_parent_gives_versions_to_children_that_came_first(self):
        self.source.invoice(1)
        self.shop.ingest(self.source.line(1))
        assert versions(self.shop, "lines") == []

        load = self.snapshot()

        assert versions(self.shop, "lines") == [(1, 7, 1, "line", load, None)]
