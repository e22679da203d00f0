"""A SELECT is not written if it would sort text, or fold its case, otherwise than the source."""

import pytest

from kdscdc.events.collations import Collation
from tests.support.shop import Shop, event

MISSING = "de_DE.NO-SUCH"
"""A locale that no machine has, and for which ICU has the language."""
PEOPLE = {"people": {"key": "id", "columns": {"id": "integer", "name": "text", "email": "citext", "doc": "jsonb"}}}


def declare(shop, collation, selects, tables=PEOPLE):
    return shop.declare(
        tables, {name: (select, {"key": None}) for name, select in selects.items()}, collation=collation
    )


def person(number, name):
    return event("people", {"id": number, "name": name, "email": name, "doc": "{}"}, number)


def written(shop):
    return set(shop.column("select tablename from pg_tables where schemaname = 'curated'"))


@pytest.fixture
def shop_like(postgres, tmp_path):
    """Gives a shop whose warehouse is made as the local stack makes it for a source's collation."""
    shops = []

    def make(collation):
        shops.append(Shop(postgres.create_database("like_the_source", like=Collation.parse(collation)), tmp_path))
        return shops[0]

    yield make
    for each in shops:
        each.connection.close()
    postgres.drop_database("like_the_source")


def test_only_selects_that_hang_on_the_order_of_a_missing_locale_are_refused(shop):
    refused = {
        "least_name": "select min(name) as name from people",
        "compared": "select id from people where name::varchar between 'a' and 'm'",
        "greater": "select id, greatest(name, 'm') as name from people",
        "as_rows": "select id from people where (name, id) > ('m', 0)",
        "first_ones": "select id from people order by lower(name) limit 3",
        "ranked": "select id, rank() over (order by name) as place from people",
        "listed": "select string_agg(name, ',' order by name) as names from people",
        "picked": "select distinct on (id) id, name from people order by id, name",
        "of_a_target": "select max(name) as name from sorted",
    }
    taken = {
        "sorted": "select id, name, upper(name) as loud from people where name <> '' order by name",
        "grouped": "select name, count(*) as n, max(length(name)) as longest from people group by name",
        "each_name": "select distinct on (name) id, name from people order by name, id",
        "numbered": "select id, row_number() over (partition by name order by id) as n from people",
        "in_any_order": "select string_agg(name, ',') as names from people",
        "by_bytes": 'select min(name collate "C") as name from people',
    }

    done = declare(shop, MISSING, refused | taken)

    assert written(shop) == taken.keys(), done.output
    assert " ".join(done.output.split()).count(f"in {MISSING}, a locale that the warehouse's machine lacks") == 9


def test_stand_in_gives_way_to_the_locale_once_the_machine_has_it(shop):
    shop.declare(PEOPLE, {"names": "select id, name from people"})
    shop.execute("""create collation cdc."C.utf8" (provider = icu, locale = 'en')""")
    with pytest.MonkeyPatch.context() as before:
        before.setattr("kdscdc.db.locales.is_stood_in_for", lambda *_: False)
        shop.declare(PEOPLE, {"names": "select id, name from people"}, collation="C.utf8")
    shop.ingest(person(1, "a"), person(2, "B"))
    assert shop.column("select name from curated.names order by name") == ["a", "B"]

    done = declare(shop, "C.utf8", {"least_name": "select min(name) as name from names"})

    assert done.code == 0, done.output
    assert shop.column("select name from curated.least_name") == ["B"]
    assert shop.is_healthy()


def test_text_with_the_warehouses_locale_is_refused_where_that_differs_and_the_remedies_work(shop):
    refused = {
        "same_email": "select id from people where email = 'é'",
        "by_email": "select email, count(*) as n from people group by email",
        "lowered": "select id, lower(doc ->> 'name') as name from people",
    }
    taken = {
        "copied": "select id, email from people order by email",
        "same_folded": "select id from people where lower(email::text) = 'é'",
        "collated": """select id, lower(doc ->> 'name' collate cdc."C.UTF-8") as name from people""",
    }

    shown = " ".join(declare(shop, "C.UTF-8", refused | taken).output.split())
    shop.ingest(person(1, "É"))

    assert written(shop) == taken.keys()
    assert shown.count("compares a citext") == 2 and 'Write `collate cdc."C.UTF-8"`' in shown
    assert shop.column("select id from curated.same_folded") == [1]


def test_local_warehouse_folds_a_citext_as_a_source_whose_locale_the_machine_lacks(shop_like):
    shop = shop_like(MISSING)

    done = declare(shop, MISSING, {"same_email": "select id from people where email = 'é'"})
    assert done.code == 0, done.output
    shop.ingest(person(1, "É"))

    assert shop.column("select id from curated.same_email") == [1]


def test_citext_key_is_refused_in_a_warehouse_that_would_make_one_row_of_two(shop_like):
    tables = {"people": PEOPLE["people"] | {"key": "email"}}

    done = declare(shop_like("C.UTF-8"), "C", {"ids": "select id from people"}, tables)

    assert done.code == 1 and "The key people.email is a citext" in done.output
