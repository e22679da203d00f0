"""A dbt project that the real dbt has compiled, kept equal to what dbt builds."""

import json
import shutil
from pathlib import Path

import psycopg
import pytest
import yaml

from kdscdc.declarations.pipeline import load_project
from kdscdc.orchestration.parsed_pipelines import parsed_pipeline
from kdscdc.settings import Settings
from tests.support import dbt as real
from tests.support.console import Console
from tests.support.dbt import Dbt, failing_checks, rows_as_text
from tests.support.roles import succeed

pytestmark = pytest.mark.needs(real.PYTHON.exists(), real.ADVICE)

BAKERY = Path(__file__).parents[1] / "projects" / "bakery"
TABLES = {
    "customers": {"id": "integer", "shop": "integer", "email": "text"},
    "orders": {"id": "integer", "shop": "integer", "customer_id": "integer", "status": "text", "day": "date"},
    "items": {"id": "integer", "order_id": "integer", "product": "text", "quantity": "integer"},
}
ROUTES = {
    "customers": {"tenant": "shop"},
    "orders": {"tenant": "shop", "business_date": "day"},
    "items": {"parent": "orders", "link": "order_id"},
}
MARTS = ["orders", "dim_customers", "paid_orders", "order_days", "product_sales"]
CHANGES = """
    update raw.customers set email = 'ADA@example.com' where id = 3;
    insert into raw.customers values (4, 8, null);
    insert into raw.orders values (4, 8, 99, 'lost', null), (5, 7, 2, 'open', null);
    update raw.orders set status = 'paid' where id = 2;
    update raw.items set quantity = -2 where id = 2;
    update raw.items set quantity = 500 where id = 3;
    delete from raw.items where id = 4;
"""


@pytest.fixture(scope="module")
def built(logical_postgres, tmp_path_factory):
    """dbt, once it has built the project over the changed rows."""
    with psycopg.connect(url := logical_postgres.create_database("bakery")) as connection:
        connection.execute((BAKERY / "source.sql").read_text() + CHANGES)
    dbt = Dbt(shutil.copytree(BAKERY, tmp_path_factory.mktemp("dbt") / "bakery"), url)
    dbt.run(
        "parse --target-path parsed",
        "build --exclude resource_type:test",
        "test --target-path tested",
        "compile --target-path filtered",
        "compile --full-refresh",
    )
    return dbt


@pytest.fixture
def bakery(shop, built):
    """A pipeline over a copy of the dbt project."""
    project = shop.settings["project_dir"]
    shutil.copytree(built.folder, project / "bakery", ignore=shutil.ignore_patterns("logs", "*.msgpack", "*compiled"))
    return shop


def declare(shop, *select, manifest="target", routes=None, tables=TABLES, **fields):
    declared = {
        name: {"source": f"raw.{name}", "key": "id", "columns": columns, **fields}
        | ({"route": routes[name]} if routes else {})
        for name, columns in tables.items()
    }
    dbt = {"manifest": f"bakery/{manifest}/manifest.json"} | ({"select": list(select)} if select else {})
    queues = {"changes": {"transport": "sqs", "connection": "kdscdc_sqs", "queue": "shop"}}
    file = shop.settings["project_dir"] / "include" / "pipelines" / "shop.yaml"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump({"queues": queues, "tables": declared, "dbt": dbt}, sort_keys=False))


def edit_manifest(shop, change):
    file = shop.settings["project_dir"] / "bakery" / "target" / "manifest.json"
    change(manifest := json.loads(file.read_text()))
    file.write_text(json.dumps(manifest))


def edit_model(shop, name, **fields):
    edit_manifest(shop, lambda manifest: manifest["nodes"][f"model.bakery.{name}"].update(fields))


def load(shop, source, statements=None):
    """Fill or change the source, and read it."""
    source.run(statements or (BAKERY / "source.sql").read_text())
    succeed(shop, "snapshot", "--source", source.url, "--source-database", "shop")


def stored(shop):
    return {target.name for target in shop.pipeline.own_targets}


def mistakes(shop):
    found = load_project(Settings(**shop.settings)).mistakes
    return [each.replace(f"{shop.settings['project_dir']}/", "") for each in found]


@pytest.mark.parametrize("routes", [None, ROUTES], ids=["no tenants", "tenants"])
def test_after_changes_each_target_equals_dbts_table_and_the_same_tests_fail(bakery, built, declared_source, routes):
    declare(bakery, "tag:people", "paid_orders", "order_days", "product_sales", routes=routes)
    succeed(bakery, "db", "upgrade")
    load(bakery, declared_source)
    assert (stored(bakery), failing_checks(bakery.warehouse)) == (set(MARTS), {})

    load(bakery, declared_source, CHANGES)

    for name in MARTS:
        assert rows_as_text(bakery.connection, "curated", name) == built.table(name), name
    assert failing_checks(bakery.warehouse) == built.failing_tests("tested")
    assert sorted(built.failing_tests("tested").values()) == [*["fail"] * 5, *["warn"] * 3]
    shown = " ".join(bakery.cli("status").output.split())
    assert "Check not_null_orders_total fails for 1 row: id 3 in shop." in shown
    assert "Check unique_stg_customers_email fails for 2 rows: customer_id 1 in shop; 3 in shop." in shown
    assert "example.com" not in shown


def test_descriptions_become_comments(bakery):
    declare(bakery, "orders")

    succeed(bakery, "db", "upgrade")

    assert bakery.value("select obj_description('curated.orders'::regclass)") == "One row for each of a shop's orders."
    assert bakery.column(
        "select col_description(attrelid, attnum) from pg_attribute "
        "where attrelid = 'curated.orders'::regclass and attname = 'total'"
    ) == ["100% of what its items cost."]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("customers", {"dim_customers", "orders"}),
        ("+paid_orders", {"paid_orders", "orders"}),
        ("tag:people", {"dim_customers", "orders"}),
        ("stg_orders", {"stg_orders"}),
        ("priced_items", {"priced_items"}),
        ("models/staging", set()),
        ("path:models/marts/", set(MARTS)),
        ("marts", set(MARTS)),
    ],
)
def test_chosen_models_bring_their_parents_and_a_view_is_stored_only_by_its_name(bakery, selector, expected):
    declare(bakery, selector)

    assert stored(bakery) == expected
    assert not any("no model matches" in each for each in mistakes(bakery))


def test_tests_of_chosen_models_become_checks_unless_they_read_no_table(bakery):
    declare(bakery, "order_days", "stg_customers")

    titles = {each.check.title for each in bakery.pipeline.checks}

    assert titles == {"unique_stg_customers_email", "source_not_null_till_customers_email"}


def test_choice_that_matches_no_model_is_named(bakery):
    declare(bakery, "orders", "tag:poeple")

    [mistake] = mistakes(bakery)

    assert "dbt.select" in mistake and mistake.endswith("no model matches tag:poeple")


def test_snapshot_of_a_source_table_is_made_of_its_versions(bakery, built, declared_source):
    declare(bakery, "tag:history", versions=True)
    succeed(bakery, "db", "upgrade")
    load(bakery, declared_source)

    load(
        bakery,
        declared_source,
        "update raw.orders set status = 'paid' where id = 2; delete from raw.orders where id = 3",
    )

    assert rows_as_text(bakery.connection, "curated", "orders_snapshot")[0] == built.table("orders_snapshot")[0]
    assert bakery.rows("select id, status, is_current from curated.order_changes order by 1, 2") == [
        (1, "paid", True),
        (2, "open", False),
        (2, "paid", True),
        (3, "paid", False),
    ]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"compiled_code": "select * from raw.orders where id > 1"}, "no join, filter or expression"),
        ({"compiled_code": "select id, shop, customer_id, day from raw.orders"}, "select status too"),
        ({"config": {"strategy": "check", "unique_key": "id", "check_cols": ["status"]}}, "with all columns"),
        ({"config": {"strategy": "check", "unique_key": "day", "check_cols": "all"}}, "as its unique_key: id"),
    ],
)
def test_snapshot_that_records_other_things_than_versions_do_is_refused(bakery, edit, cause):
    declare(bakery, "orders_snapshot", versions=True)
    edit_manifest(bakery, lambda manifest: manifest["nodes"]["snapshot.bakery.orders_snapshot"].update(edit))

    [mistake] = mistakes(bakery)

    assert "snapshot orders_snapshot: expected" in mistake and cause in mistake


def test_snapshot_with_no_versions_is_refused_by_name_with_its_readers_and_the_others_go_on(bakery):
    declare(bakery)

    [mistake] = mistakes(bakery)

    assert mistake.startswith(
        "bakery/snapshots/orders_snapshot.sql: snapshot orders_snapshot: expected `versions: true`"
    )
    assert (stored(bakery), set(bakery.pipeline.stopped)) == (set(MARTS), {"orders_snapshot", "order_changes"})


def test_source_that_is_not_declared_stops_only_its_readers(bakery):
    declare(bakery, "orders", "order_days", tables={name: TABLES[name] for name in ("customers", "orders")})

    [mistake] = mistakes(bakery)

    assert mistake.startswith("bakery/models/staging/priced_items.sql: source lines: expected raw.items among")
    assert (stored(bakery), set(bakery.pipeline.stopped)) == ({"order_days"}, {"orders"})


def test_incremental_filter_is_refused_even_in_a_macro_or_without_this(bakery):
    declare(bakery, "paid_orders", "order_days", manifest="filtered")

    found = mistakes(bakery)

    assert (stored(bakery), set(bakery.pipeline.stopped)) == ({"orders"}, {"paid_orders", "order_days"})
    assert all("with its incremental filter. Write it with `dbt compile --full-refresh`" in each for each in found)


def test_manifest_of_a_full_refresh_needs_run_results_only_if_its_sql_does_not_tell(bakery):
    declare(bakery, "paid_orders", "order_days")
    edit_model(bakery, "order_days", raw_code="select {{ 'max(id)' if is_incremental() else 'id' }} from t")
    assert mistakes(bakery) == []

    (bakery.settings["project_dir"] / "bakery" / "target" / "run_results.json").unlink()

    [mistake] = mistakes(bakery)
    assert mistake.startswith("bakery/models/marts/order_days.sql") and "keep run_results.json beside" in mistake


def calling(shop, node, text, *macros, **fields):
    """Give a node this Jinja. The macro `outer` calls `inner`, which runs a query."""

    def change(manifest):
        for name, called in (("outer", "bakery.inner"), ("inner", "dbt.run_query")):
            body = f"{{% macro {name}() %}}{{{{ {called}() }}}}{{% endmacro %}}"
            manifest["macros"][f"macro.bakery.{name}"] = {
                "macro_sql": body,
                "depends_on": {"macros": [f"macro.{called}"]},
            }
        manifest["nodes"][node].update(raw_code=text, **fields)
        manifest["nodes"][node]["depends_on"]["macros"] = [f"macro.{each}" for each in macros]

    edit_manifest(shop, change)


def test_other_ways_to_be_incremental_need_proof_of_a_full_refresh(bakery):
    declare(bakery, "order_days")
    by_hand = "{% if load_relation(this) is not none and not should_full_refresh() %} where id > 2 {% endif %}"
    calling(bakery, "model.bakery.order_days", by_hand, "dbt.load_relation", "dbt.should_full_refresh")
    assert mistakes(bakery) == []

    (bakery.settings["project_dir"] / "bakery" / "target" / "run_results.json").unlink()

    for text, compiled in [
        (by_hand, "select 1"),
        ("{% if not flags.FULL_REFRESH %} where id > 2 {% endif %}", "select 1"),
        ("select id from {{ this }}", 'select id from "bakery"."analytics"."order_days"'),
    ]:
        calling(bakery, "model.bakery.order_days", text, compiled_code=compiled)
        [mistake] = mistakes(bakery)
        assert "order_days: expected all its rows" in mistake and "dbt compile --full-refresh" in mistake


def test_model_or_test_that_reads_the_database_or_the_clock_at_compile_time_is_refused(bakery):
    declare(bakery, "order_days", "orders")
    for text, macros, cause in [
        ("{% set top = run_query('select 1') %}", [], "run_query reads the database"),
        ("{% call statement('top') %}select 1{% endcall %}", [], "statement reads the database"),
        ("{{ outer() }}", ["bakery.outer"], "run_query in the macro bakery.inner reads the database"),
        ("{% if load_relation(this) %} where id > 2 {% endif %}", [], "load_relation reads the database"),
        ("'{{ run_started_at }}'", [], "run_started_at reads the clock"),
        ("{% set day = modules.datetime.date %}{{ day.today() }}", [], "today reads the clock"),
    ]:
        calling(bakery, "model.bakery.order_days", text, *macros)
        calling(bakery, "test.bakery.no_order_is_huge", text, *macros)

        of_model, of_test = mistakes(bakery)

        assert "order_days.sql" in of_model and "no_order_is_huge.sql" in of_test
        assert cause in of_model and cause in of_test
        assert stored(bakery) == {"orders"}


def test_columns_hooks_and_mere_words_are_not_frozen_and_meta_accepts_what_is(bakery):
    declare(bakery, "order_days")
    hook = {"materialized": "table", "post-hook": [{"sql": "{{ outer() }}"}]}
    for text, macros, fields in [
        ("{{ get_columns_in_relation(ref('orders')) }}", ["dbt.get_columns_in_relation"], {}),
        ("select run_started_at {# run_query() #} {{ 'statement(' }}", [], {}),
        ("{{ modules.datetime.date(2030, 1, 1) }} {{ dbt_date.today() }}", [], {}),
        ("select 1", ["bakery.outer"], {"config": hook}),
        ("{{ outer() }}", ["bakery.outer"], {"meta": {"as_compiled": True}}),
        ("{{ outer() }}", ["bakery.outer"], {"meta": {"kdscdc": {"as_compiled": True}}}),
    ]:
        calling(bakery, "model.bakery.order_days", text, *macros, **fields)

        assert (mistakes(bakery), stored(bakery)) == ([], {"order_days"}), text


@pytest.mark.parametrize(("end", "is_taken"), [("date '2031-01-01'", True), ("current_date", False)])
def test_date_spine_is_taken_only_if_its_length_is_fixed(bakery, end, is_taken):
    declare(bakery, "order_days")
    needs = {"macros": ["macro.dbt.date_spine"]}

    edit_model(bakery, "order_days", raw_code="{{ date_spine() }}", compiled_code=f"select {end}", depends_on=needs)

    assert any("reads the database" in each for each in mistakes(bakery)) is not is_taken


def test_manifest_that_is_not_compiled_is_refused_in_one_line(bakery):
    declare(bakery, "customers", manifest="parsed")

    [mistake] = mistakes(bakery)

    assert mistake.startswith("bakery/parsed/manifest.json: expected compiled SQL") and "dbt compile" in mistake
    assert set(bakery.pipeline.stopped) == {"orders", "dim_customers"}


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v13.json"}, "found manifest/v13"),
        ({"adapter_type": "snowflake"}, "compiled for postgres; found snowflake"),
        ({"dbt_schema_version": None}, "expected dbt's manifest"),
    ],
)
def test_manifest_of_another_kind_is_refused(bakery, metadata, cause):
    declare(bakery, "orders")
    edit_manifest(bakery, lambda manifest: manifest["metadata"].update(metadata))

    [mistake] = mistakes(bakery)

    assert mistake.startswith("bakery/target/manifest.json") and cause in mistake


def test_meta_holds_a_targets_options_and_a_bad_one_names_the_models_file(bakery):
    declare(bakery, "paid_orders", "order_days")
    edit_model(bakery, "stg_orders", meta={"written_at": "loaded_at", "owner": "Ada"})
    edit_model(bakery, "paid_orders", meta={"scope": "finance", "kdscdc": {"window_seconds": 5}})
    edit_model(bakery, "order_days", meta={"key": "number"})

    targets = bakery.pipeline.targets

    assert (targets["stg_orders"].written_at, targets["paid_orders"].window_seconds) == ("loaded_at", 5)
    assert mistakes(bakery) == [
        "bakery/models/marts/order_days.sql: key: expected columns of the SELECT (id, day); found number"
    ]


def test_postgresqls_refusal_names_the_models_file(bakery):
    declare(bakery, "orders")
    edit_model(bakery, "stg_orders", compiled_code='select *, no_such_function(id) from "bakery"."raw"."orders"')

    assert "models/staging/stg_orders.sql: SELECT: PostgreSQL refuses it" in bakery.cli("check").output.replace(
        "\n", ""
    )


def test_new_manifest_or_seed_is_an_edit_that_tasks_and_the_console_notice(bakery, declared_source, tmp_path):
    declare(bakery, "order_days", "product_sales")
    succeed(bakery, "db", "upgrade")
    load(bakery, declared_source)
    settings, console = Settings(**bakery.settings), Console(bakery)

    def as_seen():
        seen = parsed_pipeline("shop", settings, tmp_path / "cache"), console.project.pipelines(bool)["shop"]
        return {(each.targets["order_days"].columns, len(each.lookups[0].rows)) for each in seen}

    assert as_seen() == {(("id", "day"), 3)}
    edit_model(bakery, "order_days", compiled_code='select id, day, status from "bakery"."raw"."orders" where id > 2')
    assert as_seen() == {(("id", "day", "status"), 3)}
    with (settings.project_dir / "bakery" / "seeds" / "products.csv").open("a") as seed:
        seed.write("Pie,6,900,true,2022-01-01,\n")
    assert as_seen() == {(("id", "day", "status"), 4)}

    succeed(bakery, "db", "upgrade")
    succeed(bakery, "reevaluate")

    assert bakery.rows("select id, status from curated.order_days") == [(3, "paid")]
    assert "Pie" in bakery.column("select product from curated.product_sales")


def test_seed_with_a_value_that_its_type_cannot_hold_stops_only_its_readers(bakery):
    declare(bakery, "order_days", "product_sales")
    with (bakery.settings["project_dir"] / "bakery" / "seeds" / "products.csv").open("a") as seed:
        seed.write("Pie,6,9000000000,true,2022-01-01,\n")

    [mistake] = mistakes(bakery)

    assert mistake.startswith("bakery/seeds/products.csv, line 5: grams is too large for integer")
    assert stored(bakery) == {"order_days"}
