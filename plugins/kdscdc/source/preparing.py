"""What `up --source` must make at the source before it can follow the log, and what keeps it from that."""

from collections.abc import Iterator
from dataclasses import dataclass

from kdscdc.db.statements import Statements
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.source.catalog import Catalog
from kdscdc.source.checking.findings import quoted
from kdscdc.source.connection import source_errors
from kdscdc.source.joining import Joining, has_publication, joinings, planner_of, run_at_source
from kdscdc.source.plans import publication_options
from kdscdc.source.slots import NEEDS_REPLICATION, SET_WAL_LEVEL, end_of_log, read_slot

_sql = Statements(__file__)


@dataclass(frozen=True)
class Preparation:
    publication: str
    creation: str | None
    """The statement that makes the publication, with no table yet, if it is missing."""
    joinings: list[Joining]
    has_lasting_slot: bool
    obstacles: list[str]
    """What must change before the log can be followed."""

    @property
    def statements(self) -> list[str]:
        return [*filter(None, [self.creation]), *(each for joining in self.joinings for each in joining.statements)]


def plan_preparation(catalog: Catalog, pipeline: Pipeline) -> Preparation:
    planner, slot = planner_of(catalog, pipeline), read_slot(catalog.connection, str(pipeline.file.replication_slot))
    name, needed = planner.own.name, list(joinings(planner, pipeline))
    creation = f"create publication {quoted(name)} with ({publication_options(catalog)});"
    planned = Preparation(
        name,
        None if has_publication(planner) else creation,
        needed,
        slot.condition != "gone" and not slot.is_temporary,
        [],
    )
    planned.obstacles.extend(_obstacles(catalog, planned))
    return planned


def _obstacles(catalog: Catalog, planned: Preparation) -> Iterator[str]:
    source = catalog.connection
    wanted = {"publication": planned.publication, "tables": [each.table.oid for each in planned.joinings]}
    with source_errors():
        [(role, level, may_stream, may_publish)] = source.execute(_sql("rights"), wanted)
    if level != "logical":
        yield f"The source's wal_level is {level}. {SET_WAL_LEVEL}"
    if not may_stream:
        yield NEEDS_REPLICATION.replace("NAME", role)
    if planned.statements and not may_publish:
        yield "\n".join(["Have the tables' owner run this, or connect as that role:", *planned.statements])
    try:
        end_of_log(source)
    except KdscdcError as error:
        yield str(error)


def prepare_to_follow(catalog: Catalog, planned: Preparation) -> None:
    """Run the statements. Each table has a transaction of its own, so that no writer waits for another table."""
    steps = [[planned.creation]] if planned.creation else []
    for statements in (*steps, *(each.statements for each in planned.joinings)):
        if refusal := run_at_source(catalog.connection, *statements):
            raise KdscdcError(
                f"The source refused `{' '.join(statements)}`: {refusal}. Start again to go on from there."
            )
