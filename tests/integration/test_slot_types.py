"""Every type comes through a slot as the source prints it, whatever the source's own settings are."""

import pytest

from kdscdc.source.catalog import read_catalog
from kdscdc.source.catalog_types import type_of, why_undeclarable
from tests.support.slot_shop import slot_shop  # noqa: F401

OWN_TYPES = """
    create extension hstore; create extension ltree; create extension cube; create extension citext;
    create type mood as enum ('sad', 'o k'); create type pair as (n integer, t text);
    create type span as range (subtype = float8);
    create domain price as numeric(6, 2); create domain code as varchar(3); create domain pause as interval
"""
VALUES = {
    "smallint": ["-32768"],
    "bigint": ["9223372036854775807"],
    "boolean": ["t", "f"],
    "real": ["1.17549435e-38", "NaN", "-0"],
    "float8": ["0.1", "1.7976931348623157e308", "-Infinity"],
    "numeric": ["1.500", "NaN", "Infinity", "1e-40"],
    "text": ["", "__debezium_unavailable_value", 'a"\\\n\t😀'],
    "varchar(3)": ["é "],
    "char(3)": ["a"],
    '"char"': ["x"],
    "name": ["pg"],
    "citext": ["Night"],
    "bytea": ["\\x00ff", ""],
    "uuid": ["00000000-0000-0000-0000-00000000000a"],
    "date": ["0044-03-15 BC", "1582-10-10", "infinity"],
    "timestamp(3)": ["294276-12-31 23:59:59.999", "-infinity"],
    "timestamptz": ["1900-01-01 00:00:00.000001+05:30"],
    "time": ["24:00:00"],
    "timetz": ["10:00:00.5+02"],
    "interval": ["1 mon -2 days 24:00:00.000001"],
    "money": ["-1234567.89"],
    "bit(3)": ["010"],
    "varbit": ["0101", ""],
    "varbit(8)": ["001"],
    "json": ['{"b": 1,  "b": 2}'],
    "jsonb": ['{"a": 1.10}', "null"],
    "jsonpath": ["$.a[*] ? (@ > 1)"],
    "inet": ["10.0.0.1", "::1/64"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "oid": ["4294967295"],
    "pg_lsn": ["16/B374D848"],
    "xid8": ["42"],
    "tid": ["(1,2)"],
    "point": ["(0.1,2)"],
    "line": ["{1,2,3}"],
    "lseg": ["[(0,0),(1,1)]"],
    "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]"],
    "polygon": ["((0,0),(1,1),(1,0))"],
    "circle": ["<(0,0),1.5>"],
    "tsvector": ["a:1A b"],
    "tsquery": ["a & !b"],
    "tstzrange": ["[2030-01-01,infinity)", "empty"],
    "int4multirange": ["{[1,3),[5,7)}"],
    "integer[]": ["{{1,2},{3,NULL}}", "[0:1]={1,2}", "{}"],
    "numeric[]": ["{1.50,NULL}"],
    "varchar(3)[]": ['{{"a,b"},{NULL}}'],
    "bit(2)[]": ["{01,10}"],
    "interval[]": ['{"25:00:00"}'],
    "timetz[]": ["{10:00:00.5+02}"],
    "money[]": ["[2:3]={1000.5,NULL}"],
    "box[]": ["{(1,1),(0,0);(2,2),(0,0)}"],
    "citext[]": ["{{A},{b}}"],
    "mood": ["o k"],
    "mood[]": ['{{sad},{NULL},{"o k"}}'],
    "pair": ['(1,"a b")'],
    "pair[]": ['{"(1,)"}'],
    "span": ["[0.1,2)"],
    "price": ["12.50"],
    "price[]": ["{{1.50},{NULL}}"],
    "code": ["abc"],
    "pause[]": ['{"1 day"}'],
    "hstore": ['a=>1, "b c"=>NULL'],
    "hstore[]": ['{"a=>1"}'],
    "ltree": ["a.b"],
    "cube": ["(1,2),(3,4)"],
}
ODD_SETTINGS = ("datestyle = 'SQL, DMY'", "timezone = 'Asia/Kolkata'", "intervalstyle = 'sql_standard'")
ODD_SETTINGS += ("extra_float_digits = -10", "bytea_output = 'escape'")


def start(shop, values, declared=None, select="select id from typed"):
    """A table with a column of each type, declared as `init` would unless `declared` says otherwise."""
    source = shop.source
    source.execute(OWN_TYPES)
    source.execute(f"create table typed (id int primary key, {', '.join(f'c{n} {t}' for n, t in enumerate(values))})")
    for setting in ODD_SETTINGS:
        source.execute(f"alter role {source.name} set {setting}")
    [table] = (each for each in read_catalog(source.connection).tables if each.name == "typed")
    assert not any(why_undeclarable(each, exact=True) for each in table.columns.values())
    columns = {name: type_of(each, exact=True).spelling() for name, each in table.columns.items()}
    columns |= {f"c{n}": kind for n, kind in enumerate(declared or ())}
    tables = {"typed": {"key": "id", "columns": columns}}
    shop.start("select", tables, {"typed": select}, enums={"mood": ["sad", "o k"]}, collation="C")
    for row in range(max(map(len, values.values())) + 1):
        texts = [each[row] if row < len(each) else None for each in values.values()]
        source.execute(f"insert into typed values ({row}{', %s' * len(texts)})", *texts)


def printed(connection, table, values):
    connection.execute("set timezone = 'UTC'")
    query = "select array_agg(format('%L', c{}) order by id) from {}"
    return {kind: connection.execute(query.format(n, table)).fetchone()[0] for n, kind in enumerate(values)}


@pytest.mark.parametrize("way", ["ingest", "snapshot"])
@pytest.mark.parametrize("values", [VALUES, {"xml": ["<a>b</a>"], "xml[]": ["{{<a/>},{<b/>}}"]}], ids=["all", "xml"])
def test_every_type_comes_exactly(slot_shop, values, way):  # noqa: F811
    slot_shop.source.execute("select '<a/>'::xml" if "xml" in values else "select")
    start(shop := slot_shop, values)
    shop.run(way)
    assert printed(shop.connection, "staging.shop_typed", values) == printed(shop.source.connection, "typed", values)
    assert shop.is_healthy()
    shop.run("verify")
    shop.run("check")


def test_comparison_finds_what_debezium_would_not_carry(slot_shop):  # noqa: F811
    start(shop := slot_shop, {"numeric": ["1.50"], "integer[]": ["{1}", "[0:0]={1}"]})
    shop.pull()
    shop.execute("update staging.shop_typed set c0 = 1.5 where id = 0")
    shop.execute("update staging.shop_typed set c1 = '{1}' where id = 1")
    assert shop.cli("verify", "--source", shop.source.url).code == 1
    assert shop.value("select differing from cdc.proofs") == 2


def test_select_uses_the_warehouses_own_type_of_an_extension(slot_shop):  # noqa: F811
    values = {"hstore": ["a=>1"], "ltree": ["top.a"]}
    start(
        shop := slot_shop,
        values,
        select="select id, (c0 || 'b=>2'::hstore) -> 'a' as a, c1 <@ 'top' as is_below, c1 from typed",
    )
    shop.pull()
    assert shop.rows("select a, is_below, c1 from curated.typed where id = 0") == [("1", True, "top.a")]


def test_extensions_type_is_kept_as_text_where_the_warehouse_lacks_it(slot_shop):  # noqa: F811
    slot_shop.source.execute("create extension seg; alter type seg rename to only_at_the_source")
    start(shop := slot_shop, {"only_at_the_source": ["1.50 .. 2"]})
    shop.pull()
    assert shop.column("select c0 from staging.shop_typed where id = 0") == ["1.50 .. 2"]
    shop.run("verify")


@pytest.mark.parametrize(("kind", "texts"), [("pair", ["(10,a)", "(9,a)"]), ("only_at_the_source", ["10", "9"])])
def test_value_that_is_kept_as_text_is_ordered_only_as_text(slot_shop, kind, texts):  # noqa: F811
    slot_shop.source.execute("create extension seg; alter type seg rename to only_at_the_source")
    start(shop := slot_shop, {kind: texts}, select="select id, c0::text > '(5' as is_late, c0 from typed")
    shop.pull()
    ordered = "select id, row_number() over (partition by id order by c0) as place from typed"
    (shop.settings["project_dir"] / "include/sql/shop/typed.sql").write_text(ordered)
    assert "has a type that the warehouse lacks" in shop.cli("check").output


@pytest.mark.parametrize(
    ("sent", "declared", "fits", "stored", "misfit"),
    [
        ("bigint", "smallint", "7", "7", "70000"),
        ("numeric", "numeric(4, 1)", "1.50", "1.5", "1.55"),
        ("text[]", "varchar(2)[]", '{{"a,"},{NULL}}', '{{"a,"},{NULL}}', "{abc}"),
        ("text", "enum mood", "sad", "sad", "glad"),
        ("text", "date", "2030-01-02", "2030-01-02", "soon"),
        ("money", "numeric(5, 2)", "-100.5", "-100.50", "1000"),
        ("boolean", "varchar(4)", "t", "true", "f"),
        ("hstore", "hstore", 'a=>"\\"", b=>NULL, c=>""', '{"a": "\\"", "b": null, "c": ""}', None),
    ],
)
def test_value_of_another_type_is_stored_only_if_nothing_of_it_is_lost(slot_shop, sent, declared, fits, stored, misfit):  # noqa: F811
    start(shop := slot_shop, {sent: [fits, misfit]}, [declared], "select id, c0 from typed")
    shop.pull()
    assert shop.column("select c0::text from curated.typed where c0 is not null") == [stored]
    assert shop.column("select key[1] from cdc.quarantine") == (["1"] if misfit else [])
