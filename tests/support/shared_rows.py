"""The generated schema with `when_null: shared` in some routes, and what each tenant must then get."""

import functools
import random
from collections import Counter
from dataclasses import replace

from tests.support.random_histories import DOMAINS, PARENTS, ROOTS, TABLES, TENANTS, Change, apply, random_history

SHARING = (("items",), ("customers",), ("orders",), ("customers", "items"), ("customers", "orders"))
"""The choices of tables whose route may be null."""
_TO_CUSTOMERS = {"orders": (("customer_id",),), "customers": (("referrer_id",),)}


@functools.cache
def tables_sharing(sharing):
    tables = {}
    for name, table in TABLES.items():
        parent = table.parent and tables[table.parent.name]
        has_shared_rows = name in sharing or bool(parent and parent.has_shared_rows)
        links = () if "customers" in sharing else _TO_CUSTOMERS.get(name, ())
        tables[name] = replace(table, parent=parent, has_shared_rows=has_shared_rows, other_links=links)
    return tables


def history_sharing(seed, sharing, batches=4):
    """A random history in which rows of these tables move between tenants and none."""
    chance, rows, history = random.Random(f"sharing {seed}"), {table: {} for table in DOMAINS}, []
    for batch in random_history(seed, batches):
        history.append([])
        deleted = {(each.table, each.before["id"]) for each in batch if not each.after}
        for change in batch:
            before, after = rows[change.table].get((change.after or change.before)["id"]), change.after
            if after and change.table in sharing and (change.table, after["id"]) not in deleted:
                column = ROOTS.get(change.table) or PARENTS[change.table][1]
                after = after | {column: None} if chance.random() < 0.35 else after
            history[-1].append(Change(change.table, before, after))
            apply(rows, history[-1][-1:])
    return history


def alone(plain, sql, tenant):
    """The SELECT over one tenant's rows and the shared ones. With no tenant, it has only the shared ones."""
    own = f"where tenant_id is null or tenant_id = {tenant or 'null'}"
    tables = ", ".join(
        f"{name} as not materialized (select * from plain.{name} {own if table.tenant_columns else ''})"
        for name, table in TABLES.items()
    )
    return Counter(plain.connection.execute(f"with {tables} select * from ({sql}\n) as q"))


def misfits(plain, sql, lineage, rows):
    """The tenants whose own and shared rows, among these, are not what the SELECT gives on their part of the tables.

    Where `status` names each shared row that points to a tenant's, that finds no partner, as in `lineage.text`.
    """
    is_named = any(link[0].finds_only_shared_rows for link in lineage.links)
    place = lineage.columns.index("tenant_id")
    width = len(lineage.columns) - (lineage.keys.adds_tenant and not is_named)
    for tenant in (None, *TENANTS):
        seen = Counter(row[:width] for row in rows.elements() if row[place] in (None, tenant))
        if seen != alone(plain, lineage.text if is_named else sql, tenant):
            yield tenant
