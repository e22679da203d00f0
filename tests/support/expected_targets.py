"""What the kitchen targets must hold: expected.sql and the rule for history, in plain Python.

It shares nothing with the engine, and orders changes by when they really happened rather than by position.
"""

from collections import defaultdict
from datetime import timedelta
from zoneinfo import ZoneInfo

_SECOND = timedelta(seconds=1)


def tables_after(changes):
    """One source database, as far as these changes show it."""
    tables = defaultdict(dict)
    for change in sorted(changes, key=lambda change: change.tick):
        if change.op == "t":
            tables[change.table].clear()
        elif change.op == "d":
            tables[change.table].pop(change.row["guid"], None)
        else:
            tables[change.table][change.row["guid"]] = change.row
    return tables


def expected_targets(tables, changes, stores):
    """Each target's rows for one source database. `stores` holds the stores that have exactly one active mapping."""
    customers, items, bumps = tables["customers"], tables["items"], tables["item_bumps"]
    orders = {key: row for key, row in tables["orders"].items() if row["store_guid"] in stores}
    routes = {key: _route(row, stores[row["store_guid"]]) for key, row in orders.items()}
    routed_items = {key: row for key, row in items.items() if row["order_guid"] in orders}
    return {
        "kitchen_customers": [
            {"customer_guid": key, "tenant_id": row["store_guid"], "company_id": stores[row["store_guid"]].company_id}
            | _pick(row, "name phone created_at")
            for key, row in customers.items()
            if row["store_guid"] in stores
        ],
        "kitchen_orders": [routes[key] | _order(row, customers, items) for key, row in orders.items()],
        "kitchen_order_items": [
            routes[row["order_guid"]] | _item(row, orders[row["order_guid"]], bumps) for row in routed_items.values()
        ],
        "kitchen_item_status_events": [
            routes[item["order_guid"]] | _status_event(row, item)
            for row in bumps.values()
            if (item := routed_items.get(row["item_guid"]))
        ],
        "kitchen_store_days": _store_days(orders, routes),
        "kitchen_order_history": [
            {"order_guid": change.row["guid"], "tenant_id": change.row["store_guid"], "changed_at": change.time}
            | _pick(change.row, "status total")
            for change in set(changes)
            if change.table == "orders" and change.op in "cur" and change.row["store_guid"] in stores
        ],
    }


def _pick(row, columns):
    return {column: row[column] for column in columns.split()}


def _seconds(start, end):
    return (end - start) // _SECOND if start and end else None


def _route(order, store):
    wall_clock = order["placed_at"].astimezone(ZoneInfo(store.timezone)).replace(tzinfo=None)
    day_start = timedelta(hours=store.day_starts_at.hour, minutes=store.day_starts_at.minute)
    return {
        "tenant_id": order["store_guid"],
        "company_id": store.company_id,
        "business_date": (wall_clock - day_start).date(),
    }


def _order(order, customers, items):
    customer = customers.get(order["customer_guid"])
    own_items = [item for item in items.values() if item["order_guid"] == order["guid"]]
    return _pick(order, "order_number channel status total notes customer_guid placed_at promised_at completed_at") | {
        "order_guid": order["guid"],
        "customer_name": customer["name"] if customer and customer["store_guid"] == order["store_guid"] else None,
        "item_count": sum(item["quantity"] for item in own_items if not item["is_voided"]),
        "ticket_seconds": _seconds(order["placed_at"], order["completed_at"]),
    }


def _item(item, order, bumps):
    bump = bumps.get(item["item_bump_guid"])
    last = bump if bump and bump["item_guid"] == item["guid"] else {}
    return _pick(item, "order_guid name station quantity unit_price modifiers is_voided fired_at") | {
        "item_guid": item["guid"],
        "order_number": order["order_number"],
        "last_status": last.get("status"),
        "last_bumped_at": last.get("bumped_at"),
    }


def _status_event(bump, item):
    return _pick(bump, "item_guid station status bumped_at") | {
        "item_bump_guid": bump["guid"],
        "order_guid": item["order_guid"],
        "item_name": item["name"],
        "seconds_since_fired": _seconds(item["fired_at"], bump["bumped_at"]),
    }


def _store_days(orders, routes):
    days = defaultdict(list)
    for key, order in orders.items():
        days[tuple(routes[key].items())].append(order)
    return [dict(route) | _totals(day) for route, day in days.items()]


def _totals(orders):
    seconds = sorted(_seconds(order["placed_at"], order["completed_at"]) for order in orders if order["completed_at"])
    return {
        "order_count": len(orders),
        "cancelled_count": sum(order["status"] == "cancelled" for order in orders),
        "sales": sum(order["total"] for order in orders if order["status"] != "cancelled"),
        "median_ticket_seconds": seconds[(len(seconds) - 1) // 2] if seconds else None,
    }
