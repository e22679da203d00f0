"""A SELECT is judged by what PostgreSQL makes of it: what can change with no change of its rows is refused."""

import pytest

from tests.support.shop import event

COLUMNS = {"id": "integer", "account": "integer", "note": "text", "code": "varchar(9)", "due": "date", "exp": "bigint"}
TABLES = {"orders": {"key": "id", "route": {"tenant": "account"}, "columns": COLUMNS | {"doc": "jsonb"}}}
OWN = """
create function chancy(anyelement) returns float volatile language sql as 'select random()';
create function plus(bigint, bigint) returns bigint stable return $1 + $2;
create function late(d date, today date default current_date) returns boolean immutable return d < today;
create function alike(varchar, varchar) returns boolean immutable return lower($1::text) = lower($2::text);
create function upper(varchar) returns text immutable return 'x';
create type pair as (mood text, day date);
create type moment as enum ('today', 'later');
create function as_pair(bigint) returns pair stable return row('x', current_date)::pair;
create cast (bigint as pair) with function as_pair;
create domain past as date check (value < current_date);
create domain long_past as past;
create operator #+ (function = plus, leftarg = bigint, rightarg = bigint);
create operator == (function = alike, leftarg = varchar, rightarg = varchar);
create operator <=> (function = alike, leftarg = varchar, rightarg = varchar);
create operator =~ (function = alike, leftarg = varchar, rightarg = varchar);
create aggregate total(bigint) (sfunc = plus, stype = bigint);
"""
REFUSED = {
    **dict.fromkeys(
        (
            *("to_timestamp(exp) > 'now'", "due <@ '[today,)'::daterange", "due = any('{2020-01-01,Tomorrow}')"),
            *("'(today,yesterday)'::pair", "date 'today'", "date('now')", "$$yesterday$$::date", "E'now'::time"),
            *("make_date(1, 1, id) between 'yesterday' and due", "'now'::text::date", "coalesce(note, 'now')::date"),
            *("cast(case when id > 0 then 'today 10:00' end as timestamp)", "due > all(array['today']::date[])"),
        ),
        "is read as a time by the clock",
    ),
    **dict.fromkeys(("o.chancy", "(o.id).chancy", "public.CHANCY (id)"), "calls chancy()"),
    **dict.fromkeys(("late(due)", "due::long_past", "array[due]::past[]"), "calls current_date,"),
    "timeofday()": "calls timeofday()",
    "current_user": "calls current_user,",
    "random()": "calls random()",
    "current_setting('app.user')": "calls current_setting()",
    "current_setting(coalesce(note, 'timezone'))": "calls current_setting()",
    "ts_rewrite('a'::tsquery, note)": "calls ts_rewrite()",
    "exp::pair": "calls as_pair()",
    "exp #+ 1": "calls the operator #+,",
    "total(exp) over (partition by tenant_id)": "calls total()",
    "note::pair": "casts text to pair",
    "upper(code)": "uses your own function upper()",
}
TAKEN = (
    *("current_date", "pg_catalog.now()", "localtimestamp(2)", "age(due)", "current_setting('TimeZone')", "localtime"),
    *("note = 'now'", "case when due is null then 'today' end", "to_char(due, 'Day') = 'today'", "'today'::moment"),
    *("'(today,2020-01-01)'::pair", 'doc @> \'{"at": "now"}\'', "1 /* now() */", "age(due, due)", "late(due, due)"),
    *("to_timestamp(exp) + interval '1 day' > due", "to_timestamp(exp)::date", "note || id", "public.upper(code)"),
    *("nullif(note, 'now')::date", "date(note)", "cast(doc->>'at' as time)", "note::cdc.clockless::pair", "o.to_jsonb"),
    *("string_to_array(note, ',')::date[]", "json_build_object('a', due)", "to_tsvector(note) @@ 'a'", "note::xml"),
)


def select(expression):
    return f"select id, tenant_id, {expression} as v from orders as o"


def order(number, tick=1, op="c", **values):
    return event("orders", dict.fromkeys(TABLES["orders"]["columns"]) | {"id": number, "account": 7} | values, tick, op)


def test_only_what_can_change_by_itself_is_refused(shop):
    shop.execute(OWN)
    expressions = {f"t{number}": each for number, each in enumerate([*REFUSED, *TAKEN])}
    shop.write(TABLES, {name: select(each) for name, each in expressions.items()})

    lines = shop.cli("check").output.splitlines()

    said = {each: " ".join(line for line in lines if f"{name}.sql" in line) for name, each in expressions.items()}
    assert {each: words for each, words in said.items() if REFUSED.get(each, "") not in words} == {}
    assert {each: said[each] for each in TAKEN if said[each]} == {}


def test_row_whose_text_would_be_read_by_the_clock_is_set_aside(shop):
    casts = "select id, tenant_id, note::date, date(note) as called, cast(doc->>'at' as timestamp) as at from orders"
    shop.declare(TABLES, {"casts": casts})

    shop.ingest(order(1, note="2030-01-31"), order(2, note="Today"), order(3, doc='{"at": "tomorrow 10:00"}'))

    assert shop.rows("select id, note::text, called::text from curated.casts") == [(1, "2030-01-31", "2030-01-31")]
    assert "says now, today, tomorrow or yesterday" in " ".join(shop.cli("status").output.split())


@pytest.mark.parametrize("condition", ["p.code == o.code", "p.code<=>o.code", "p.code =~ o.code"])
def test_users_own_operator_is_not_taken_for_equality(shop, condition):
    shop.execute(OWN)
    partners = f"(select count(*) from orders as p where p.tenant_id = o.tenant_id and {condition})"
    shop.declare(TABLES, {"partners": select(partners)})
    shop.ingest(order(1, code="a"))

    shop.ingest(order(2, code="A"))

    assert shop.column("select v from curated.partners") == [2, 2]


def test_users_own_equals_sign_is_refused_where_a_scope_would_count_on_it(shop):
    shop.execute(f"{OWN} create operator = (function = alike, leftarg = varchar, rightarg = varchar)")
    joined = (
        "select o.id, tenant_id, count(*) as v from orders as o join orders as p using (tenant_id, code) group by 1, 2"
    )
    shop.write(TABLES, {"joined": joined})

    checked = shop.cli("check")

    assert checked.code == 1
    assert "your own operator = where kdscdc counts on the built-in one. Write public.alike(" in checked.output
