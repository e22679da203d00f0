"""The warehouse's copies of the source's enums, whose labels have the source's order."""

from collections.abc import Iterable

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import literal, name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.columns import enum_name
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.events.types import ColumnType
from kdscdc.source.catalog_types import can_alter_labels


def add_labels(connection: Connection, pipeline: Pipeline) -> None:
    """Give stored enums their new labels. No statement can use one until its transaction has committed."""
    for enum, labels in _declared(pipeline).items():
        stored = _stored_labels(connection, enum)
        if stored is not None and stored == [label for label in labels if label in stored]:
            for label in (label for label in labels if label not in stored):
                later = [each for each in labels[labels.index(label) :] if each in stored]
                place = f" before {literal(later[0])}" if later else ""
                connection.execute(f"alter type {enum} add value if not exists {literal(label)}{place}", {})


def sync_enums(warehouse: Warehouse) -> bool:
    """Returns whether a label was renamed, which changes stored rows with no event."""
    connection, renamed = warehouse.connection, False
    add_labels(connection, warehouse.pipeline)
    for enum, labels in _declared(warehouse.pipeline).items():
        stored = _stored_labels(connection, enum)
        if stored is None:
            connection.execute(f"create type {enum} as enum ({', '.join(map(literal, labels))})", {})
        elif stored != labels:
            if not can_alter_labels(stored, labels):
                raise KdscdcError(
                    f"The labels of {enum} were removed or reordered, which PostgreSQL cannot do to an enum. "
                    "Give it another name in `enums`. If labels were both renamed and added, upgrade with --source."
                )
            for old, new in [(old, new) for old, new in zip(stored, labels, strict=True) if old != new]:
                connection.execute(f"alter type {enum} rename value {literal(old)} to {literal(new)}", {})
            renamed = True
    return renamed


def rename_label(warehouse: Warehouse, enum: ColumnType, old: str, new: str) -> bool:
    """Rename a stored label, if the declaration has given it up for a new one. Returns whether it did."""
    stored_as = str(ColumnType("enum", enum=enum.enum))
    stored = _stored_labels(warehouse.connection, stored_as) or []
    if old not in set(stored) - set(enum.labels) or new not in set(enum.labels) - set(stored):
        return False
    warehouse.connection.execute(f"alter type {stored_as} rename value {literal(old)} to {literal(new)}", {})
    return True


def has_other_labels(connection: Connection, tables: Iterable[str], column: str, new: ColumnType) -> bool:
    """Whether a column that is to become an enum holds, in one of these staging tables, a value that is no label."""
    values = f"{name(column)}::text[]" if new.array else f"array[{name(column)}::text]"
    is_other = f"not array_remove({values}, null) <@ %s::text[]"
    queries = (f"select from {name('staging', each)} where {is_other} limit 1" for each in tables)
    return bool(new.enum) and any(connection.execute(each, (list(new.labels),)).rowcount for each in queries)


def require_current_enums(warehouse: Warehouse) -> None:
    """Refuse a warehouse whose enums have other labels than the declared ones, or another order."""
    for enum, labels in _declared(warehouse.pipeline).items():
        if _stored_labels(warehouse.connection, enum) != labels:
            raise KdscdcError(f"The declared labels of {enum} differ from the warehouse. Run `kdscdc db upgrade`.")


def _declared(pipeline: Pipeline) -> dict[str, list[str]]:
    enums = pipeline.file.enums.items()
    return {str(ColumnType("enum", enum=enum_name(pipeline.name, enum))): list(labels) for enum, labels in enums}


def _stored_labels(connection: Connection, enum: str) -> list[str] | None:
    found = connection.execute(
        "select array(select enumlabel::text from pg_enum where enumtypid = type order by enumsortorder) "
        "from to_regtype(%s) as type where type is not null",
        (enum,),
    )
    return next((labels for (labels,) in found), None)
