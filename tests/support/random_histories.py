"""A small schema for generated SELECTs, and random histories of its rows.

Orders, items and bumps are routed three deep. Customers name their own tenant. The rest is shared.
"""

import datetime
import random
from dataclasses import dataclass

from kdscdc.lineage.tables import KnownTable, Tenancy

TENANTS = (1, 2, 3)
TYPES = {"text": "text", "day": "date", "moment": "timestamptz"}
"""By domain. Every other domain is an integer."""
DOMAINS = {
    "customers": {"id": "customer", "store": "tenant", "referrer_id": "customer", "region": "text"},
    "orders": {
        "id": "order",
        "store": "tenant",
        "customer_id": "customer",
        "status": "text",
        "amount": "number",
        "day": "day",
        "placed_at": "moment",
    },
    "items": {"id": "item", "order_id": "order", "product_id": "product", "quantity": "number"},
    "bumps": {"id": "bump", "item_id": "item", "station": "text", "seconds": "number"},
    "products": {"id": "product", "category_id": "category", "name": "text", "price": "number"},
    "categories": {"id": "category", "parent_id": "category", "name": "text"},
}
"""What each column of the source holds. Every table's key is `id`, and parents come first."""
ROOTS = {"customers": "store", "orders": "store"}
PARENTS = {"items": ("orders", "order_id"), "bumps": ("items", "item_id")}
_COUNTS = {"customer": 5, "order": 7, "item": 9, "bump": 9, "product": 5, "category": 4, "number": 4, "tenant": 3}


def _describe():
    tables = {}
    for name, domains in DOMAINS.items():
        columns = {column: TYPES.get(domain, "integer") for column, domain in domains.items()}
        if name in ROOTS or name in PARENTS:
            parent, *link = PARENTS.get(name, (None,))
            columns["tenant_id"] = "integer"
            tables[name] = KnownTable(
                name, columns, ("id",), Tenancy.ROUTED, ROOTS.get(name), tables.get(parent), link=tuple(link)
            )
        else:
            tables[name] = KnownTable(name, columns, ("id",), not_null=frozenset({"id"}))
    return tables


TABLES = _describe()


@dataclass(frozen=True)
class Change:
    """An insert has no `before`, a delete has no `after`, and a truncate has neither."""

    table: str
    before: dict | None
    after: dict | None


def random_history(seed, batches=4):
    """A list of batches, each a list of changes in order. The first batch fills the tables."""
    chance = random.Random(f"history {seed}")
    rows = {table: {} for table in DOMAINS}

    def write(table, key, row):
        change = Change(table, rows[table].get(key), row)
        apply(rows, [change])
        return change

    def change_row(table, key):
        if key not in rows[table]:
            return write(table, key, _new_row(chance, table, key))
        if chance.random() < 0.2:
            return write(table, key, None)
        columns = chance.sample(list(DOMAINS[table])[1:], chance.choice((1, 1, 2)))
        return write(table, key, rows[table][key] | {name: _value(chance, table, name) for name in columns})

    def change_joined_rows(table, key):
        row = rows[table].get(key, {})
        changes = [change_row(table, key)]
        for other, domains in DOMAINS.items():
            links = [name for name in list(row)[1:] if DOMAINS[table][name] == domains["id"] and row[name]]
            if links and other != table and chance.random() < 0.7:
                changes += change_joined_rows(other, row[links[0]])
        return changes

    history = [[change_row(table, key) for table in DOMAINS for key in _keys(table) if chance.random() < 0.9]]
    for _ in range(batches):
        history.append([])
        for table in chance.choices(list(DOMAINS), k=chance.choice((1, 1, 2, 3, 6))):
            key = chance.choice(_keys(table))
            history[-1] += change_joined_rows(table, key) if chance.random() < 0.4 else [change_row(table, key)]
    return history


def apply(rows, changes):
    """`rows` holds each table's rows by key."""
    for change in changes:
        if change.after:
            rows[change.table][change.after["id"]] = change.after
        elif change.before:
            del rows[change.table][change.before["id"]]
        else:
            rows[change.table].clear()


def visible(rows):
    """The rows as a SELECT sees them: with their tenant, and without those whose parent is missing."""
    seen = {}
    for table, by_key in rows.items():
        if table in ROOTS:
            seen[table] = {key: row | {"tenant_id": row[ROOTS[table]]} for key, row in by_key.items()}
        elif table in PARENTS:
            parents, link = seen[PARENTS[table][0]], PARENTS[table][1]
            parents = parents | {None: {"tenant_id": None}}
            routed = ((key, row) for key, row in by_key.items() if row[link] in parents)
            seen[table] = {key: row | {"tenant_id": parents[row[link]]["tenant_id"]} for key, row in routed}
        else:
            seen[table] = dict(by_key)
    return seen


def _keys(table):
    return range(1, _COUNTS[DOMAINS[table]["id"]] + 1)


def _new_row(chance, table, key):
    return {name: _value(chance, table, name) for name in DOMAINS[table]} | {"id": key}


def _value(chance, table, column):
    domain = DOMAINS[table][column]
    is_route = column == ROOTS.get(table) or column == PARENTS.get(table, (None, None))[1]
    if not is_route and chance.random() < 0.15:
        return None
    if domain == "text":
        return chance.choice(("a", "A", "b", "c"))
    day = datetime.date(2024, 1, 30) + datetime.timedelta(days=chance.randrange(4))
    if domain == "day":
        return day
    if domain == "moment":
        return datetime.datetime.combine(day, datetime.time(chance.choice((0, 23))), datetime.UTC)
    return chance.randint(1, _COUNTS[domain])
