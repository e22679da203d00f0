"""SELECTs over tables in which some rows have no tenant, and are shared. PASTED_SEEDS sets how many are generated."""

import os
from collections import Counter

import psycopg
import pytest

from kdscdc.curation.refreshing.selection import Selection
from kdscdc.inspection.verify import verify
from kdscdc.lineage.analysis import analyse
from tests.support.engine_shop import EngineShop, Model
from tests.support.pasted_selects import pasted_select
from tests.support.plain_shop import PlainShop
from tests.support.random_histories import DOMAINS, apply, visible
from tests.support.random_selects import random_select
from tests.support.shared_rows import SHARING, history_sharing, misfits, tables_sharing

SEEDS = int(os.environ.get("PASTED_SEEDS", "200"))
CUSTOMER = "c.id = o.customer_id"
OWN_OR_SHARED = "(c.store = o.store or c.store is null)"
ACCEPTED = {
    "alone": "select id, store, region from customers",
    "grouped": "select store, count(*), max(region) from customers group by store",
    "ranked": "select id, rank() over (partition by store order by id) from customers",
    "inner_join": f"select o.id, c.store, c.region from orders o join customers c on {CUSTOMER}",
    "shared_first": f"select c.store, c.region, o.amount from customers c join orders o on {CUSTOMER}",
    "left_join": f"select o.id, c.region from orders o left join customers c on {CUSTOMER} where c.store is null",
    "totals": f"select o.store, c.region, sum(amount) from customers c, orders o where {CUSTOMER} group by 1, 2",
    "in_subquery": "select id from orders where customer_id in (select id from customers where region <> 'b')",
    "in_union": "select id from orders where customer_id = "
    "any(select id from customers union all select id from customers)",
    "not_exists": f"select id from orders o where not exists (select from customers c where {CUSTOMER})",
    "scalar": f"select id, (select region from customers c where {CUSTOMER}) from orders o",
    "subquery": f"select o.id, c.region from orders o left join (select id, region from customers) c on {CUSTOMER}",
    "through": f"select o.id, r.region from orders o join customers c on {CUSTOMER} "
    "left join customers r on r.id = c.referrer_id",
    "owner_last": "select o.id, r.region from customers r join customers c on r.id = c.referrer_id "
    f"join orders o on {CUSTOMER}",
    "self_join": "select c.id, r.region from customers c left join customers r on r.id = c.referrer_id",
    "pointing_last": "select c.id, r.store from customers r join customers c on r.id = c.referrer_id",
    "as_written": f"select o.id, c.id other from orders o join customers c on c.region = o.status and {OWN_OR_SHARED}",
    "only_shared": "select o.id, c.id other from orders o join customers c on c.region = o.status and c.store is null",
    "union_all": "select id, status from orders union all select id, region from customers",
}
REFUSED = {
    f"select c.id, o.id as other from customers c left join orders o on {CUSTOMER}": "Start from o",
    f"select id from customers c where exists (select from orders o where {CUSTOMER})": "Start from o",
    "select id from customers where id in (select customer_id from orders)": "Start from orders",
    f"select c.id, count(*) from customers c join orders o on {CUSTOMER} group by c.id": "group by it",
    f"select c.store, count(*) from customers c join orders o on {CUSTOMER} group by 1": "group by it",
    f"select c.tenant_id, o.id from customers c join orders o on {CUSTOMER}": "take tenant_id from it",
    f"select o.id, rank() over (partition by c.id) from orders o join customers c on {CUSTOMER}": "PARTITION",
    "select c.id, o.n from customers c join (select customer_id, count(*) n from orders group by 1) o "
    f"on {CUSTOMER}": "group by it",
    "select o.id from orders o join customers c on c.region = o.status": "or c.tenant_id is null",
    f"select o.id from orders o left join customers c on c.region = o.status where {OWN_OR_SHARED}": "is null",
    "select id from customers except select customer_id from orders": "tenant_id",
}


@pytest.fixture
def plain(database_url):
    with psycopg.connect(database_url, autocommit=True, prepare_threshold=None) as connection:
        yield PlainShop(connection)


def confined(sql, sharing):
    return analyse(sql, (), tables_sharing(sharing), confine=True)


def generated(seeds, sharing):
    """The accepted ones that read shared rows, with tenant conditions and without."""
    for seed in seeds:
        sql = pasted_select(seed) if seed % 3 else random_select(seed).sql.rstrip("; \n")
        lineage = confined(sql, sharing)
        if not lineage.mixings and any(tables_sharing(sharing)[path.table].has_shared_rows for path in lineage.paths):
            yield seed, sql, lineage


@pytest.mark.parametrize("sql", REFUSED)
def test_a_shared_row_that_several_tenants_would_shape_is_refused_with_what_to_do(sql):
    assert REFUSED[sql] in " ".join(mixing.remedy for mixing in confined(sql, ("customers",)).mixings)


@pytest.mark.parametrize("sharing", SHARING, ids="-".join)
def test_each_tenant_gets_what_the_select_gives_on_its_own_rows_and_the_shared_ones(plain, sharing):
    start, tried = SHARING.index(sharing) * SEEDS, 0
    for seed, sql, lineage in generated(range(start, start + SEEDS // 2), sharing):
        tried, rows = tried + 1, {table: {} for table in DOMAINS}
        for batch in history_sharing(seed, sharing, batches=2):
            apply(rows, batch)
            plain.load(visible(rows))
            answer = plain.answer(lineage.text)
            assert not list(misfits(plain, sql, lineage, answer)), f"seed {seed}: {sql}\n{lineage.text}"
            keys = {tuple(row[lineage.columns.index(name)] for name in lineage.keys.key) for row in answer}
            assert not lineage.keys.key or len(keys) == answer.total(), f"seed {seed} gives a key twice: {sql}"
            assert lineage.keys.has_shared_rows or all(row[lineage.columns.index("tenant_id")] for row in answer), sql
    assert tried > SEEDS / 20


class SharingShop(EngineShop):
    def __init__(self, url, folder, selects, sharing):
        models = {name: Model(sql, {"key": None}, sql) for name, sql in selects.items()}
        super().__init__(url, folder, models, sharing=sharing)

    def differences(self, when):
        for name, target in self.warehouse.pipeline.targets.items():
            listed = ", ".join(f'"{column}"' for column in target.columns)
            stored = Counter(self.connection.execute(f"select {listed} from curated.{name}"))
            if list(misfits(self.plain, self.models[name].sql, target.select, stored)):
                yield f"{name} differs {when}: {self.models[name].sql}"


@pytest.mark.parametrize("sharing", [None, *SHARING[-2:]], ids=lambda each: "-".join(each or ["written"]))
def test_targets_follow_rows_that_move_between_a_tenant_and_none(database_url, tmp_path, sharing):
    selects = {f"t{seed}": sql for seed, sql, _ in generated(range(SEEDS // 4), sharing)} if sharing else ACCEPTED
    shop = SharingShop(database_url, tmp_path, selects, sharing or ("customers",))
    with shop.connection:
        assert [each.name for each in shop.warehouse.pipeline.targets.values() if not each.mixings] == sorted(selects)
        assert list(shop.faults(history_sharing(SEEDS, sharing or ("customers",), batches=6))) == []
        for target in shop.warehouse.pipeline.targets.values():
            assert not [each for each in verify(shop.warehouse, target, Selection()) if each.counts or each.obstacle]
