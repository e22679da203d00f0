"""Comparing the table in Redshift with the curated one, value by value."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.connection import Connection
from kdscdc.publishing.redshift import outbox
from kdscdc.publishing.redshift.outbox import Address
from kdscdc.publishing.redshift.rows import ShippedRow, UnfitRowError, line_of, row_ids, rows_by_id
from kdscdc.publishing.redshift.shape import RedshiftShape
from kdscdc.publishing.redshift.table import RedshiftTable


class RedshiftDifference(NamedTuple):
    kind: str
    """missing, extra, different or repeated."""
    key: str
    address: Address | None
    """None if the warehouse has no such row."""
    waiting: bool


def differences(
    connection: Connection, shape: RedshiftShape, table: RedshiftTable, tenants: Sequence[str] | None
) -> Iterator[RedshiftDifference]:
    """The rows that differ, under the target's Redshift lock. Both sides stream in the order of ids."""
    found = table.look()
    # Asked for a tenant that ends in a space, Redshift also gives the one that does not.
    tenants = tenants and [*tenants, *(tenant.rstrip(" ") for tenant in tenants)]
    with connection.transaction():
        connection.execute("set transaction isolation level repeatable read, read only")
        queued = list(set(outbox.oldest(connection, shape.target.name, at_most=None).values()))
        waiting = set(row_ids(connection, shape, queued).values())
        theirs = table.read(found, tenants) if found else iter(())
        both = heapq.merge(rows_by_id(connection, shape, tenants), theirs, key=itemgetter(0))
        for row_id, group in groupby(both, itemgetter(0)):
            sides = list(group)
            ours = next((each for each in sides if isinstance(each, ShippedRow)), None)
            copies = [each[1:] for each in sides if not isinstance(each, ShippedRow)]
            if kind := _kind(shape, ours, copies):
                key = ours.address.identity[: len(shape.layout.key)] if ours else _key_of(shape, copies[0])
                named = shown(shape.target.masked(shape.layout.key, key))
                yield RedshiftDifference(kind, named, ours and ours.address, row_id in waiting)


def _kind(shape: RedshiftShape, ours: ShippedRow | None, copies: Sequence[Sequence[Any]]) -> str | None:
    if not (ours and _fits(shape, ours)):
        return "extra" if copies else None
    if len(copies) != 1:
        return "repeated" if copies else "missing"
    return None if _comparable(shape, ours.values) == _comparable(shape, copies[0]) else "different"


def _fits(shape: RedshiftShape, row: ShippedRow) -> bool:
    try:
        line_of(shape, row, revision=0)
    except UnfitRowError:
        return False
    return True


def _comparable(shape: RedshiftShape, values: Sequence[Any]) -> list[object]:
    pairs = zip(shape.columns, values, strict=True)
    return [None if value is None else column.type.comparable(value) for column, value in pairs]


def _key_of(shape: RedshiftShape, values: Sequence[Any]) -> list[str | None]:
    by_name = {column.stored: value for column, value in zip(shape.columns, values, strict=True)}
    return [None if by_name[column] is None else str(by_name[column]) for column in shape.layout.key]
