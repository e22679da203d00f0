"""Relations: each parent's store and business date, where its children look them up. A delete leaves them alone."""

from kdscdc.db.connection import Connection
from kdscdc.db.own_types import retyping
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.declarations.columns import in_relation
from kdscdc.declarations.tables import Table
from kdscdc.events.position import token_in_sql

_sql = Statements(__file__)


def _sources(table: Table) -> dict[str, str]:
    """For each column of the relation that staging has too, its name there."""
    relation = table.relation
    assert relation
    columns = dict(zip(relation.key, table.key, strict=True)) | {
        in_relation(link): link for link in table.relation_links
    }
    columns.setdefault(relation.tenant, "_store")
    return columns | {"_business_date": "_business_date"} | ({"_null_in": "_null_in"} if table.null_choices else {})


def create_relation(connection: Connection, table: Table) -> None:
    """Staging holds all that a relation routes by, so a new one is filled from there."""
    connection.execute(_sql("create", table=table, sources=_sources(table), token=token_in_sql("_position")), {})


def drop_relation(connection: Connection, relation: str) -> None:
    connection.execute(f"drop table {name('cdc', relation)}", {})


def widen_relation(connection: Connection, table: Table) -> None:
    """Give its columns the types that they now have in staging."""
    assert table.relation
    types = {"_store": table.tenant_type, **table.columns}
    changes = (retyping(column, types[staged]) for column, staged in _sources(table).items() if staged in types)
    connection.execute(f"alter table {name('cdc', table.relation.name)} {', '.join(changes)}", {})


def relation_steps(table: Table, new_events: bool) -> list[str]:
    """The parts of a route statement that keep the table's relation, if it has one."""
    if not table.relation:
        return []
    followed = _sql("follow", table=table)
    if not new_events:
        return [followed]
    sources = _sources(table)
    held = [column for column in sources if column not in table.relation.key]
    return [_sql("upsert", table=table, sources=sources, held=held, token=token_in_sql("_position")), followed]
