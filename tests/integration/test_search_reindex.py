"""Rebuilding a collection while the old one serves."""

import signal

import httpx
import pytest

from kdscdc.curation.editing.edit import apply_edit
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.errors import BusyError
from kdscdc.publishing.reindex import reindex
from tests.support.catalog import menu, open_catalog, product

FIELDS = "sql/catalog/catalog_products.yaml"
REINDEX = ("reindex", "--target", "catalog_products")


@pytest.fixture
def catalog(request):
    with open_catalog(request) as catalog:
        catalog.ingest(*menu())
        yield catalog


def test_reindex_moves_each_alias_to_an_equal_collection_and_drops_the_old_one(catalog):
    catalog.index.create("products_archive", [{"name": "sku", "type": "string"}], {})
    before, old = (catalog.documents(), catalog.documents("categories")), catalog.index.collections()

    assert catalog.cli("reindex").code == 0

    assert (catalog.documents(), catalog.documents("categories")) == before
    assert set(catalog.index.collections()) & set(old) == {"products_archive"}
    assert len(catalog.index.collections()) == 3
    assert catalog.sends(product(1, "u", sku="new")) == ["products/1"]


def test_changes_during_a_reindex_reach_the_old_collection_and_the_new(catalog, monkeypatch):
    monkeypatch.setattr("kdscdc.publishing.documents.CHUNK_DOCUMENTS", 2)
    catalog.ingest(product(4), product(5, sku=None))
    old, served = catalog.index.aliased("products"), []
    # The first comes with some documents copied and some not. The second comes when all seemed to be.
    changes = [
        [*(product(n, "u", sku="new") for n in (1, 3, 5)), product(2, "d"), product(4, "d"), product(6)],
        [product(6, "d"), product(7, sku="last")],
    ]

    def change(_):
        building = next(name for name in catalog.collections() if name != old)
        if len(changes) == 2 or (changes and catalog.field("sku", building) == served[0]):
            catalog.ingest(*changes.pop(0))
            served.append(catalog.field("sku"))

    with connect(catalog.url) as connection:
        reindex(connection, catalog.index, catalog.pipeline.targets["catalog_products"], change)

    final = {"1": "new", "3": "new", "5": "new", "7": "last"}
    assert served == [{"1": "new", "3": "new", "5": "new", "6": "SKU"}, final]
    assert catalog.collections() == [catalog.index.aliased("products")] != [old]
    assert catalog.field("sku") == final
    assert catalog.value("select count(*) from cdc.rejected_documents") == 0
    assert catalog.sends() == []


def test_a_second_reindex_leaves_a_running_one_alone(catalog):
    target = catalog.pipeline.targets["catalog_products"]

    def second(_):
        with pytest.raises(BusyError):
            reindex(catalog.connection, catalog.index, target)

    with connect(catalog.url) as connection:
        assert reindex(connection, catalog.index, target, second).documents == 3


@pytest.mark.parametrize("failure", ["503", "wrong type", "unknown type"])
def test_a_failed_reindex_leaves_the_old_collection_serving(catalog, failure):
    before = catalog.collections(), catalog.documents()
    if failure == "503":
        catalog.relay.refuses = lambda path: "import" in path
    else:
        catalog.edit(FIELDS, "sku, type: string", f"sku, type: {'bool' if failure == 'wrong type' else 'words'}")

    result = catalog.cli(*REINDEX)

    assert result.code == 1
    assert ("Not Ready" if failure == "503" else "Correct the target's fields") in " ".join(result.output.split())
    assert (catalog.collections(), catalog.documents()) == before
    assert catalog.value("select count(*) from cdc.rejected_documents") == 0


@pytest.mark.parametrize("then", [REINDEX, ("reevaluate",)], ids=lambda command: command[0])
def test_a_killed_reindex_leaves_the_old_collection_serving_and_is_cleaned_up(catalog, then):
    old, before = catalog.index.aliased("products"), catalog.documents()

    assert catalog.kill_after_import(*REINDEX) == -signal.SIGKILL

    assert (catalog.index.aliased("products"), catalog.documents()) == (old, before)
    assert len(catalog.collections()) == 2

    assert catalog.cli(*then).code == 0
    assert catalog.collections() == [catalog.index.aliased("products")]
    assert catalog.documents() == before


def test_changed_fields_are_noticed_and_reindexed(catalog):
    facets = "/collections/products/documents/search?q=*&facet_by=sku"
    assert catalog.relay.request("GET", facets)[0] != 200
    catalog.edit(FIELDS, "sku, type: string", "sku, type: string, facet: true")
    assert "catalog_products" in catalog.cli("status", "--json").stdout.partition('"problems"')[2]

    assert catalog.cli("reevaluate").code == 0

    assert catalog.relay.request("GET", facets)[0] == 200
    assert len(catalog.collections()) == 1
    assert catalog.documents().keys() == {"1", "2", "3"}


def test_a_collection_that_awaits_its_reindex_keeps_the_documents_that_no_longer_fit_it(catalog):
    catalog.edit(FIELDS, "sku, type: string", "sku, type: string, optional: true")

    catalog.ingest(product(1, "u", sku=None))
    assert catalog.field("sku")["1"] == "SKU"

    assert catalog.cli(*REINDEX).code == 0
    assert catalog.field("sku") == {"1": None, "2": "SKU", "3": "SKU"}
    assert catalog.value("select count(*) from cdc.rejected_documents") == 0


def test_the_upgrade_that_drops_a_column_reindexes_without_it(catalog):
    catalog.edit("sql/catalog/catalog_products.sql", "    p.sku,\n", "")
    catalog.edit(FIELDS, "    - {name: sku, type: string}\n", "")

    assert catalog.cli("db", "upgrade").code == 0

    assert catalog.field("sku") == {"1": None, "2": None, "3": None}
    assert catalog.value("select count(*) from cdc.rejected_documents") == 0


def test_live_runs_publish_the_old_select_until_the_swap_and_then_all_of_the_new_one(catalog):
    catalog.edit("sql/catalog/catalog_products.sql", "    p.sku,\n", "    lower(p.sku) as sku, 1 as one,\n")
    catalog.edit("sql/catalog/catalog_products.sql", 'where p."deletedAt"', 'where p.id < 3 and p."deletedAt"')
    catalog.ingest(product(1, "u", sku="NEW"))
    assert catalog.field("sku") == {"1": "NEW", "2": "SKU", "3": "SKU"}

    warehouse = catalog.warehouse
    apply_edit(warehouse, warehouse.pipeline.targets["catalog_products"], Run())
    catalog.ingest()

    assert catalog.field("sku") == {"1": "new", "2": "sku"}


def test_the_scoped_key_of_the_manual_can_publish_verify_and_reindex(catalog):
    scope = {
        "actions": ["collections:*", "documents:*", "aliases:*", "synonyms:*", "overrides:*"],
        "collections": ["products.*", "categories.*"],
    }
    server = catalog.relay.server
    headers = {"x-typesense-api-key": server.api_key}
    made = httpx.post(f"{server.url}/keys", json=scope | {"description": "kdscdc"}, headers=headers, trust_env=False)
    catalog.settings |= {"typesense_url": server.url, "typesense_api_key": made.json()["value"]}

    catalog.ingest(product(1, "u", sku="new"))
    done = [catalog.cli(command) for command in ("verify", "reindex", "verify")]

    assert [each.code for each in done] == [0, 0, 0], [each.output for each in done]
    assert len(catalog.index.collections()) == 2


@pytest.mark.parametrize("remedy", ["refresh", "reindex"])
def test_drift_that_was_found_in_a_collection_stays_in_status_until_it_is_repaired(catalog, remedy):
    catalog.ingest(product(1, "u", sku="new"))
    catalog.index.delete(catalog.index.aliased("products"), ["1"])

    assert catalog.cli("verify").code == 1
    status = catalog.cli("status")
    assert status.code == 1 and "Documents of catalog_products in Typesense that differed" in status.output

    assert catalog.cli(remedy).code == 0
    assert (catalog.field("sku")["1"], catalog.cli("status").code) == ("new", 0)
