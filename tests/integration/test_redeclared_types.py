"""A column that was declared as text, a number or jsonb keeps its rows when it gets the source's own type."""

import pytest

from tests.integration.test_printed_types import declare, printed, succeed, things
from tests.support.shop import event

OLD_WAYS = [
    ("daterange", "text", "[2031-03-01,)", "[2031-03-01,)"),
    ("inet[]", "text[]", ["192.0.2.9"], "{192.0.2.9}"),
    ("macaddr", "varchar(17)", "08:00:2b:01:02:03", "08:00:2b:01:02:03"),
    ("money", "numeric(19, 2)", "AeJA", "$1,234.56"),
    ("oid", "bigint", 2**32 - 1, "4294967295"),
    ("timetz", "time", "04:15:00Z", "04:15:00+00"),
]


@pytest.mark.parametrize(("kind", "old", "sent", "text"), OLD_WAYS)
def test_rows_history_and_targets_take_the_new_type_with_nothing_discarded(shop, kind, old, sent, text):
    # The join gives the column an index. A SELECT may not compare a timetz.
    select = (
        f"select a.id, a.v from things as a join things as b on {'b.id = a.id' if kind == 'timetz' else 'b.v = a.v'}"
    )
    declare(shop, old, select, history=True)
    shop.ingest(*things(sent))

    done = declare(shop, kind, select, history=True)

    assert done.code == 0, done.output
    for table in ("staging.shop_things", "staging.shop_things_history", "curated.things"):
        assert printed(shop, table) == [text]
    succeed(shop, "refresh")
    assert shop.is_healthy()


def test_check_names_each_former_declaration_as_an_error_with_the_right_one(declared_source):
    former = {kind: old for kind, old, *_ in OLD_WAYS} | {"json": "jsonb", "hstore": "jsonb", "ltree": "text"}
    columns = {f"c{number}": kind for number, kind in enumerate(former)}
    declared_source.run(
        "create extension hstore; create extension ltree;"
        f"create table things (id integer primary key, {', '.join(map(' '.join, columns.items()))})"
    )
    declared_source.prepare()
    file = declared_source.pipeline_file
    assert declared_source.check().code == 0
    lines = [line.partition(":") for line in file.read_text().splitlines()]
    file.write_text(
        "\n".join(f"{a}: {former[columns[a.strip()]]}" if a.strip() in columns else a + b + c for a, b, c in lines)
    )

    done = declared_source.check()

    assert done.code == 1
    for column, kind in columns.items():
        assert f"Declare `{column}: {kind}`. Then run `kdscdc db upgrade`, which keeps the rows." in done.output


def test_a_stored_value_that_is_not_of_the_new_type_needs_a_discard(shop):
    declare(shop, "text")
    shop.ingest(*things("192.0.2.9", "somewhere"))

    refused = declare(shop, "inet")

    assert refused.code == 1
    assert "--discard things.v" in refused.output
    assert "somewhere" not in refused.output
    assert printed(shop) == ["192.0.2.9", "somewhere"]


def test_a_targets_column_whose_text_is_not_of_its_new_type_is_computed_again(shop):
    declare(shop, "inet", "select id, 'at ' || v as v from things")
    shop.ingest(*things("192.0.2.9"))

    assert declare(shop, "inet").code == 0
    assert shop.column("select host(v) from curated.things") == ["192.0.2.9"]


def test_a_json_value_that_never_came_is_not_blamed_on_jsonb(shop):
    declare(shop, "json")

    shop.ingest(event("things", {"id": 1, "v": "__debezium_unavailable_value"}, 1, "u"))

    assert "Rows of things that lack a column's value: 1" in shop.cli("status").output


def test_a_late_event_does_not_replace_json_that_jsonb_rewrote(shop):
    declare(shop, "jsonb")
    newest = event("things", {"id": 1, "v": '{"b":2,"a":1}'}, 5)
    shop.ingest(newest, event("things", {"id": 2, "v": None}, 6))
    declare(shop, "json")

    shop.ingest(event("things", {"id": 1, "v": '"older"'}, 4))

    assert printed(shop, "staging.shop_things") == ['{"a": 1, "b": 2}', ""]
    assert "Rows of things that must be read again: 1 (1)." in shop.cli("status").output
    shop.follow("replay --reread")
    succeed(shop, "refresh")
    assert printed(shop) == ['{"b":2,"a":1}', ""]
    assert shop.is_healthy()


@pytest.mark.parametrize(
    ("select", "key"),
    [
        ("select id from things where v @> '[1]'", "id"),
        ("select id, jsonb_array_length(v) as size from things", "id"),
        ("select distinct id, v from things", "id"),
        ("select id, v -> 0 as first from things", ["id", "first"]),
    ],
)
def test_a_select_that_relied_on_jsonb_is_refused_with_the_cast_that_mends_it(shop, select, key):
    declare(shop, "jsonb", (select, {"key": key}))
    shop.ingest(*things("[1]"))

    refused = declare(shop, "json", (select, {"key": key}))

    assert refused.code != 0
    assert "cast it: `v::jsonb`" in refused.output
    mended = select.replace("v ", "v::jsonb ", 1).replace("(v)", "(v::jsonb)")
    assert declare(shop, "json", (mended, {"key": key})).code == 0


def test_an_index_of_the_users_that_needs_jsonb_is_named(shop):
    declare(shop, "jsonb")
    shop.execute("create index by_answer on curated.things using gin (v)")

    refused = declare(shop, "json")

    assert refused.code == 1
    assert "index by_answer on curated.things" in refused.output
