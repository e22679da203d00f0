"""Once a search has found no link that crosses tenants, the next one looks only at the rows that have changed."""

import pytest

from kdscdc import flow
from kdscdc.changes import sets
from kdscdc.curation.links import move_bookmarks
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.health import links
from tests.support.shop import event

ROUTE = {"key": "id", "route": {"tenant": "account"}}
TABLES = {
    "people": ROUTE | {"columns": {"id": "integer", "account": "integer"}},
    "notes": ROUTE | {"links": ["about"], "columns": {"id": "integer", "account": "integer", "about": "integer"}},
}
SELECTS = {
    "joined": "select n.id, p.id as person from notes n left join people p on p.id = n.about",
    "counted": "select about, count(*) from notes group by about",
}


def person(number, tick, account):
    return event("people", {"id": number, "account": account}, tick, "u")


def note(number, tick, account, about):
    return event("notes", {"id": number, "account": account, "about": about}, tick, "u")


@pytest.fixture
def searched(shop):
    assert shop.declare(TABLES, {name: (sql, {"key": None}) for name, sql in SELECTS.items()}).code == 0
    shop.ingest(person(1, 1, 7), person(2, 2, 8), note(1, 3, 7, about=1), note(2, 4, 7, about=None))
    move_bookmarks(shop.warehouse)
    assert shop.value("select count(*) from cdc.bookmarks") == 2
    return shop


def named(shop):
    return sorted(name for each in links.problems(shop.warehouse, None) for name in each.targets)


def rows_read(shop):
    shop.execute("select pg_stat_force_next_flush()")
    return shop.value("select sum(pg_stat_get_tuples_returned(oid)) from pg_class where relname like 'shop\\_%'")


def test_a_search_reads_only_around_the_rows_that_have_changed(searched):
    many = range(10, 3010)
    searched.ingest(*(person(n, n, n % 9) for n in many), *(note(n, n, n % 9, about=n) for n in many))
    searched.execute("analyze staging.shop_people, staging.shop_notes")
    move_bookmarks(searched.warehouse)
    searched.ingest(person(3, 4000, 7), note(3, 4001, 7, about=3))
    before = rows_read(searched)

    assert named(searched) == []
    assert rows_read(searched) - before < 100


@pytest.mark.parametrize(
    ("change", "targets"),
    [
        (person(1, 9, account=8), ["joined"]),
        (note(1, 9, 7, about=2), ["joined"]),
        (note(3, 9, 8, about=1), ["counted", "joined"]),
        (note(3, 9, 8, about=None), ["counted"]),
    ],
    ids=["its end moves", "it points elsewhere", "it is new", "it is null"],
)
def test_a_link_that_crosses_after_a_search_is_named_from_then_on(searched, change, targets):
    searched.ingest(change)
    assert named(searched) == targets

    move_bookmarks(searched.warehouse)
    assert named(searched) == targets

    searched.execute("update cdc.bookmarks set whole_at = whole_at - interval '90 minutes'")
    move_bookmarks(searched.warehouse)
    assert named(searched) == targets


def test_a_change_that_commits_after_a_search_has_started_is_not_passed_over(searched):
    searched.land(person(1, 9, account=8))
    with connect(searched.url) as other, other.transaction():
        flow.upsert_relations(Warehouse(other, searched.pipeline), Run())
        move_bookmarks(searched.warehouse)

    assert named(searched) == ["joined"]


def test_a_link_is_named_though_an_erasure_has_dropped_its_changed_keys(searched):
    searched.ingest(person(1, 9, account=8))
    sets.drop_keys_of(searched.warehouse, ["people"])

    assert named(searched) == ["joined"]
