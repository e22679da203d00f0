"""SELECTs with no key and no tenant conditions, over rows whose links sometimes cross tenants.

PASTED_SEEDS sets how many generated ones are analysed.
"""

import functools
import os
import re
from collections import Counter

import psycopg
import pytest

from kdscdc.inspection.health import find_problems
from kdscdc.inspection.status import read_status
from kdscdc.lineage.analysis import analyse
from tests.support.engine_shop import EngineShop, Model
from tests.support.pasted_selects import by_tenant, pasted_select
from tests.support.plain_shop import PlainShop
from tests.support.random_histories import DOMAINS, TABLES, Change, apply, random_history, visible

SEEDS = int(os.environ.get("PASTED_SEEDS", "250"))
CUSTOMER = "c.id = o.customer_id"
ACCEPTED = {
    "alias": "select id, store as shop from orders",
    "bag": "select status from orders",
    "grouped_by_alias": "select store, status, count(*) from orders group by 1, 2 order by 3",
    "grouped_by_route": "select order_id, sum(quantity) from items group by order_id",
    "rollup": "select store, status, count(*) from orders group by store, rollup (status)",
    "inner_join": f"select o.id, c.region from orders o join customers c on {CUSTOMER} -- the end",
    "left_join": f"select o.amount, c.region from orders o left join customers c on ({CUSTOMER}) and c.id > 1",
    "full_join": f"select o.id, c.region from orders o full join customers c on {CUSTOMER}",
    "comma": f"select c.id, count(*) from orders o, customers c where {CUSTOMER} group by c.id",
    "self_join": "select c.id, r.region from customers c left join customers r on r.id = c.referrer_id",
    "correlated": f"select c.id, (select sum(amount) from orders o where {CUSTOMER}) from customers c group by c.id",
    "not_exists": f"select c.id from customers c where not exists (select from orders o where {CUSTOMER})",
    "in_subquery": "select id from customers where id in "
    "(select customer_id from orders group by 1 having count(*) > 1)",
    "stars": "with spend as (select customer_id, sum(amount) from orders group by 1), "
    "final as (select c.id, o.* from customers c left join spend o on o.customer_id = c.id) select * from final",
    "using_a_key": "select id, n from customers left join "
    "(select customer_id id, count(*) n from orders group by 1) s using (id)",
    "using_beside_a_bare_tenant": "select c.customer_id, c.tenant_id, s.n from (select id as customer_id, tenant_id "
    "from customers) c left join (select customer_id, count(*) n from orders group by 1) s using (customer_id)",
    "latest": "select c.id, o.amount from customers c join (select distinct on (customer_id) customer_id, amount "
    f"from orders order by customer_id, id desc) o on {CUSTOMER}",
    "ranked": "select c.id, o.amount from customers c left join (select customer_id, amount, row_number() over "
    f"(partition by customer_id order by id) as place from orders) o on {CUSTOMER} and place = 1",
    "lateral_limit": "select c.id, o.amount from customers c left join lateral "
    f"(select amount from orders o where {CUSTOMER} order by id limit 1) o on true",
    "two_links": "select o.id, c.region, (select count(*) from orders p where p.customer_id = o.customer_id) "
    f"from orders o left join customers c on {CUSTOMER}",
    "shared_subquery": "select o.id, c.region from orders o left join lateral (select price from products p "
    "where p.category_id = o.id order by id limit 1) p on true left join customers c on c.id = p.price",
    "union_all": "select id, status from orders union all select id, region from customers",
    "labelled_union": "select id, 'order'::text as kind from orders union select id, 'customer' from customers "
    "union select o.id, 'again' from orders as o",
    "walk": "with recursive walk (top, id) as (select id, id from customers union "
    "select w.top, c.id from walk w join customers c on c.referrer_id = w.id) select * from walk",
    "through_shared": "select i.id, j.id as other from items i join products p on p.id = i.product_id "
    "join items j on j.product_id = p.id",
}
REFUSED = {
    "select status, count(*) from orders group by 1": "group by it",
    "select count(*) from orders": "group by it",
    "select distinct status from orders": "Output `orders.tenant_id`",
    "select status from orders union select region from customers": "as tenant_id",
    "select status, 'a' as kind from orders union select region, 'b' from customers": "as tenant_id",
    "select id, 'a' as kind from orders union select id, 'a' from customers": "as tenant_id",
    f"select c.id, count(*) from orders o left join customers c on {CUSTOMER} group by 1": "group by it",
    "select id, rank() over (order by amount) from orders": "to its PARTITION BY",
    "select id, rank() over (partition by customer_id order by amount) from orders": "to its PARTITION BY",
    "select id from orders order by amount limit 3": "row_number()",
    "select id from customers where id in (select customer_id from orders order by id limit 3)": "row_number()",
    "select id from customers where id not in (select customer_id from orders)": "tenant_id = ",
    "select o.id from orders o join customers c on c.region = o.status": "`c.tenant_id = o.tenant_id`",
    "select o.id from orders o join orders p using (customer_id)": "`p.tenant_id = o.tenant_id`",
}


@pytest.fixture
def plain(database_url):
    with psycopg.connect(database_url, autocommit=True, prepare_threshold=None) as connection:
        yield PlainShop(connection)


@functools.cache
def confined(sql):
    return analyse(sql, (), TABLES, confine=True)


def has_tenants(lineage):
    return "tenant_id" in lineage.columns


def expected(plain, sql):
    is_given = has_tenants(analyse(sql, (), TABLES))
    return by_tenant(plain, sql, is_given) if has_tenants(confined(sql)) else plain.answer(sql)


@pytest.mark.parametrize("sql", REFUSED)
def test_what_truly_mixes_tenants_is_refused_with_what_to_add(sql):
    assert REFUSED[sql] in " ".join(mixing.remedy for mixing in confined(sql).mixings)


def test_each_tenant_gets_what_the_select_gives_on_its_own_rows_and_no_key_twice(plain):
    held = 0
    for seed in range(SEEDS):
        lineage = confined(sql := pasted_select(seed))
        assert not lineage.not_understood, sql
        if lineage.mixings:
            plain.columns(lineage.text)
            continue
        held += bool(lineage.links)
        rows = {table: {} for table in DOMAINS}
        for batch in random_history(seed, batches=3):
            apply(rows, batch)
            plain.load(visible(rows))
            answer = plain.answer(lineage.text)
            assert answer == expected(plain, sql), f"seed {seed}: {sql}\n{lineage.text}"
            keys = {tuple(row[lineage.columns.index(name)] for name in lineage.keys.key) for row in answer}
            assert not lineage.keys.key or len(keys) == answer.total(), f"seed {seed} gives a key twice: {sql}"
    assert held > SEEDS / 20


class PastedShop(EngineShop):
    def __init__(self, url, folder, selects):
        super().__init__(url, folder, {name: Model(sql, {"key": None}, sql) for name, sql in selects.items()})

    def stored(self, name, columns):
        listed = ", ".join(f'"{column}"' for column in columns)
        return Counter(self.connection.execute(f"select {listed} from curated.{name}"))

    def differences(self, when):
        for name, target in self.warehouse.pipeline.targets.items():
            if self.stored(name, target.columns) != expected(self.plain, self.models[name].sql):
                yield f"{name} differs {when}: {self.models[name].sql}"


def without_crossing_links(history):
    """The history, and a last batch that takes away each link to another tenant's customer."""
    history, rows = list(history), {table: {} for table in DOMAINS}
    for batch in history:
        apply(rows, batch)
    mended = [
        Change(table, row, row | {link: None})
        for table, link in (("orders", "customer_id"), ("customers", "referrer_id"))
        for row in rows[table].values()
        if rows["customers"].get(row[link], row)["store"] != row["store"]
    ]
    assert mended
    return [*history, mended]


def generated(count):
    selects = ((f"t{seed}", pasted_select(seed)) for seed in range(count * 20))
    accepted = ((name, sql) for name, sql in selects if not (lineage := confined(sql)).mixings and has_tenants(lineage))
    return dict(pair for pair, _ in zip(accepted, range(count), strict=False))


@pytest.mark.parametrize("kind", ["written", "generated"])
def test_targets_follow_changes_and_equal_the_source_unless_status_names_a_link(database_url, tmp_path, kind):
    selects = ACCEPTED if kind == "written" else generated(SEEDS // 12)
    shop = PastedShop(database_url, tmp_path, selects)
    with shop.connection:
        assert list(shop.faults(without_crossing_links(random_history(kind, batches=6)))) == []

        problems = find_problems(shop.warehouse, read_status(shop.warehouse))
        named = {word for each in problems if "crosses tenants" in each.text for word in re.findall(r"\w+", each.text)}
        assert len(named & selects.keys()) < len(selects) / 4
        for name in selects.keys() - named:
            assert shop.stored(name, analyse(selects[name], (), TABLES).columns) == shop.plain.answer(selects[name]), (
                name
            )
