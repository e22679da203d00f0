"""What users built on a target's table: views, functions of its row type, foreign keys, and other tables' policies.

PostgreSQL ties each to the table itself and not to its name. So each is dropped, and made again from its text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kdscdc.curation.store.additions import Addition, additions_of, attempt, restore_additions
from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements

_sql = Statements(__file__)


@dataclass
class Dependent:
    thing: str
    """Its kind and name, for people."""
    dropping: str
    making: str
    relation: str | None
    """Its name, if it is a view."""
    is_populated: bool
    """Whether it is a materialized view that has rows."""
    additions: list[Addition] = field(default_factory=list)


def drop_dependents(connection: Connection, tables: Sequence[str]) -> tuple[list[Dependent], list[str]]:
    """Drop what depends on the tables, in the order in which queries lock it. Also returns what stays, and why."""
    found = [Dependent(*row) for row in connection.execute(_sql("find"), {"tables": list(tables)})]
    staying = []
    for each in reversed(found):
        each.additions = additions_of(connection, each.relation) if each.relation else []
        if cause := attempt(connection, each.dropping):
            staying.append(f"{each.thing}: {cause}")
    return found, staying


def make_dependents(connection: Connection, dependents: Sequence[Dependent], *, with_rows: bool) -> list[str]:
    """Make them again. Returns those that no longer fit, and why. Without `with_rows`, the tables are still empty."""
    waiting, lost = list(dependents), list[str]()
    # A function's body may read a view, of which PostgreSQL keeps no record. So go round while that helps.
    while True:
        failed = []
        for each in waiting:
            if cause := attempt(connection, each.making, ignore_rows=not with_rows):
                failed.append((each, cause))
            elif each.relation:
                lost += restore_additions(connection, each.relation, each.additions)
        if len(failed) == len(waiting):
            break
        waiting = [each for each, _ in failed]
    lost += [f"{each.thing}: {cause}" for each, cause in failed]
    for each in (each for each in dependents if each.is_populated and with_rows and not lost):
        if cause := attempt(connection, f"refresh materialized view {each.relation}"):
            lost.append(f"{each.thing}: {cause}")
    return lost
