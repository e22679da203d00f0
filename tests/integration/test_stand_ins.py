"""A SELECT is refused where it could tell a stand-in from the source's value, and nowhere else."""

import pytest

from kdscdc.curation.vetting.stand_ins import stand_in_refusal
from tests.support.shop import event

COLUMNS = {"id": "integer", "h": "hstore", "p": "ltree", "ps": "ltree[]", "t": "timetz", "d": "interval"}
COLUMNS |= {"n": "numeric", "doc": "jsonb", "word": "text", "price": "numeric(8, 2)"}
TABLES = {"things": {"key": "id", "columns": COLUMNS}}

DIFFERING = {
    "h": [
        "h -> 'colour'",
        "h['colour']",
        "h::text",
        "(h || h) -> 'colour'",
        "coalesce(h, '{}') -> 'colour'",
        "rank() over (order by h)",
    ],
    "p": [
        "p || 'leaf'",
        "p ~ 'a.*'",
        "p > 'a'",
        "greatest(p, 'a')",
        "(select x.p from things as x order by 1 limit 1)",
        "(select array_agg(x.id order by x.p) from things as x)",
        "(select q ~ 'a' from (select word as q union all select p) as u limit 1)",
        "(select v.q ~ 'a' from (values (p), ('b')) as v (q) limit 1)",
        "'a' > any(select x.p from things as x)",
        "(with recursive r (a, b) as (select word, p union select b, a from r) select bool_or(a ~ 'x') from r)",
    ],
    "ps": ["ps[1] ~ 'a'", "(select max(x) from unnest(ps) as x)"],
    "t": [
        "extract(hour from t)",
        "extract(minute from t + interval '1 hour')",
        "t::time",
        "date '2030-01-01' + t",
        "t = '10:00+00'",
        "case t when '10:00+00' then 1 end",
        "(select count(distinct x.t) from things as x)",
        "(select count(*) from things as x join things as y using (t))",
        "(select count(*) from (select t union select t) as u)",
        "(select count(*) from things as x group by x.t limit 1)",
        "to_jsonb(things)",
    ],
    "d": ["extract(day from d)", "date_part('hour', d * 2)", "to_char(d, 'HH24')", "'in ' || d", "to_json(d)"],
    "n": ["n::text", "concat(n + 1)", "scale(n)", "(select sum(x.n) || ' kg' from things as x)"],
}
SAME = [
    "h, p, ps, t, d, n",
    "coalesce(t, '10:00+00') as a, case when t is null then h end as b, array[p] as c, lag(t) over (order by id) as e",
    "h ? 'colour' as a, h ->> 'colour' as b, h::jsonb -> 'colour' as c, h::jsonb::text as e, to_jsonb(h) -> 'a' as f",
    "row_number() over (order by word) as a, (select x.t from things as x order by x.word limit 1) as b",
    "p = 'a.b' as a, p::text ~ '^a' as b, rank() over (order by p::text) as c, ps[1]::text || 'x' as e",
    "(select max(x::text) from unnest(ps) as x) as a, (select count(distinct x.p) from things as x) as b",
    "extract(hour from t at time zone 'UTC') as a, count(t) over () as b",
    "extract(epoch from d) as a, d > '1 day' as b, justify_hours(d)::text as c, timestamp '2030-01-01' + d as e",
    "round(n, 2)::text as a, n::numeric(9, 1)::text as b, n::integer::text as c, jsonb_build_object('n', n) as e",
    "doc -> 'a' as a, word ~ 'a' as b, price::text as c, (id * interval '1 hour')::text as e, (n > 1)::text as f",
]


def refusals(shop, selects, **fields):
    targets = {f"t{number}": select for number, select in enumerate(selects)}
    done = shop.declare(TABLES, targets, **fields)
    warehouse = shop.warehouse
    found = {select: stand_in_refusal(warehouse, warehouse.pipeline.targets[name]) for name, select in targets.items()}
    assert done.code == any(found.values()), done.output
    return found


@pytest.mark.parametrize("column", DIFFERING)
def test_a_use_that_could_differ_is_refused_with_its_column(shop, column):
    found = refusals(shop, [f"select id, {each} as v from things" for each in DIFFERING[column]])

    assert [select for select, why in found.items() if f" things.{column}. " not in (why or "")] == []


def test_passing_through_and_uses_that_mean_the_same_are_accepted(shop):
    found = refusals(shop, [*(f"select id, {each} from things" for each in SAME), "select id from things order by p"])

    assert {select: why for select, why in found.items() if why} == {}


def test_a_stand_in_stays_one_through_another_target(shop):
    passing = "select id, coalesce(p, 'a') as path, p::text as word from things"
    same, differing = "select id, word ~ 'a' as a, path::text ~ 'a' as b from t0", "select id, path ~ 'a' as v from t0"

    found = refusals(shop, [passing, same, differing])

    assert [select for select, why in found.items() if why] == [differing]


def test_modes_that_lose_nothing_leave_every_use_open(shop):
    selects = [f"select id, {each} as v from things" for each in (*DIFFERING["d"], *DIFFERING["n"])]

    found = refusals(shop, selects, interval_handling_mode="string", decimal_handling_mode="string")

    assert set(found.values()) == {None}


def test_a_refused_target_is_named_by_check_and_not_written_until_it_follows_the_advice(shop):
    tables = {"things": {"key": "id", "columns": {"id": "integer", "h": "hstore"}}}
    shop.declare(tables, {"colours": "select id, h -> 'colour' as colour from things"})
    (shop.folder / "events.jsonl").write_bytes(event("things", {"id": 1, "h": '{"colour":"red"}'}, 1))

    shop.cli("ingest", shop.folder / "events.jsonl")

    checked = shop.cli("check")
    assert checked.code == 1
    assert "colours.sql applies `->` to things.h." in checked.output
    assert "Write `h ->> 'key'` for a key's text" in checked.output
    assert shop.column("select to_regclass('curated.colours')") == [None]
    assert not shop.is_healthy()

    shop.declare(tables, {"colours": "select id, h ->> 'colour' as colour from things"})
    shop.cli("refresh")
    assert shop.rows("select id, colour from curated.colours") == [(1, "red")]


def test_an_interval_that_comes_as_a_number_is_refused_where_the_pipeline_promises_strings(shop):
    tables = {"things": {"key": "id", "columns": {"id": "integer", "d": "interval"}}}
    shop.declare(tables, {"hours": "select id, extract(hour from d) as h from things"}, interval_handling_mode="string")

    shop.ingest(
        event("things", {"id": 1, "d": "P0Y0M0DT36H0M0S"}, 1), event("things", {"id": 2, "d": 36 * 3600 * 10**6}, 2)
    )

    assert shop.rows("select id, h from curated.hours") == [(1, 36)]
    assert "interval.handling.mode" in shop.cli("quarantine", "list").output


def test_a_snapshot_mends_an_interval_once_the_connector_tells_hours_from_days(shop, source):
    source.execute("create table things (id integer primary key, d interval)")
    tables = {"things": {"key": "id", "columns": {"id": "integer", "d": "interval"}}}
    shop.declare(tables, {"spans": "select id, d from things"})
    message = source.change("things", "c", {"id": 1, "d": "36 hours"})
    shop.ingest(message.replace(b'"36 hours"', str(36 * 3600 * 10**6).encode()))
    assert shop.cli("verify", "--source", source.url).code == 0

    shop.declare(tables, {"spans": "select id, d from things"}, interval_handling_mode="string")
    shop.cli("snapshot", "--source", source.url)

    assert shop.column("select d::text from curated.spans") == ["36:00:00"]


def test_xml_is_refused_only_where_its_lost_declaration_would_show(shop):
    shop.rows("select '<a/>'::xml")
    tables = {"things": {"key": "id", "columns": {"id": "integer", "x": "xml"}}}
    uses = {"cast_": "x::text", "serialized": "xmlserialize(content x as text)", "copied": "x", "printed": "concat(x)"}
    uses |= {"part": "(xpath('/a/text()', x))[1]::text", "tested": "x is document"}

    done = shop.declare(tables, {name: f"select id, {use} as v from things" for name, use in uses.items()})

    written = shop.column("select tablename from pg_tables where schemaname = 'curated' order by 1")
    assert written == ["copied", "part", "printed", "tested"] and "cast_.sql casts things.x." in done.output
