"""Functions of the user's own that would give a wrong result in silence."""

from tests.support.shop import invoice

TWICE = "create function twice(int) returns setof int language sql immutable as 'values ($1), ($1 + 1)'"


def test_a_set_returning_one_among_the_outputs_is_refused_with_a_form_that_works(shop):
    shop.execute(TWICE)
    shop.declare(targets={"doubled": ("select id, twice(id) as n from invoices", {"key": None})})
    assert "cross join lateral twice(...)" in " ".join(shop.cli("check").output.split())

    shop.declare(
        targets={"doubled": ("select id, n from invoices cross join lateral twice(id) as t (n)", {"key": None})}
    )
    shop.ingest(invoice(1, 1))
    shop.cli("refresh")

    assert shop.rows("select id, n from curated.doubled order by n") == [(1, 1), (1, 2)]
    assert shop.is_healthy()


def test_init_leaves_out_a_view_whose_own_aggregate_would_become_that_of_text(declared_source):
    declared_source.run("""
        create type release as (major int, minor int);
        create function later(release, release) returns release language sql strict as 'select greatest($1, $2)';
        create aggregate max (release) (sfunc = later, stype = release);
        create table builds (id int primary key, version release);
        create view newest as select max(version) from builds
    """)
    assert "Left out public.newest" in declared_source.init("--transport", "postgres", "--view", "*").output
