"""The rows for which a comparison with the clock turns. They are recorded as if they had changed."""

from kdscdc.changes.sets import OpenSet, record_images
from kdscdc.curation.clock.values import Movement
from kdscdc.curation.statements.target_inputs import place_of
from kdscdc.curation.store.lookups import EVERY_DATABASE
from kdscdc.curation.writing.guard import guarded
from kdscdc.db.quoting import literal, name, verbatim
from kdscdc.db.statements import Statements
from kdscdc.declarations.inputs import Columns
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.targets import Target
from kdscdc.lineage.results import ComparedTime

_sql = Statements(__file__)


def record_turning_rows(changes: OpenSet, target: Target, movement: Movement) -> None:
    connection, parameters = changes.warehouse.connection, {"old": movement.old, "new": movement.new}
    for time in movement.reading.compared or ():
        input_ = target.inputs[time.table]
        is_lookup = isinstance(input_, LookupInput)
        carried = Columns(input_, tuple(input_.columns)) if is_lookup else changes.warehouse.pipeline.carried(input_)
        database = f"{literal(EVERY_DATABASE)}::text" if is_lookup else "s.source_database"
        steps = _turning(target, time, movement, database, carried)
        listing = f"with {steps} select to_json(source_database) from turning group by source_database"
        for source_database in guarded(connection, listing, parameters):
            record = _sql("record", steps=steps, carried=carried.names, record=record_images(time.table, carried.names))
            guarded(connection, record, parameters | {"set_id": changes.id, "source_database": source_database})


def _turning(target: Target, time: ComparedTime, movement: Movement, database: str, carried: Columns) -> str:
    [column] = Columns(carried.input, time.value.columns).stored
    place = place_of(carried.input, target)
    return _sql(
        "turning",
        table=place.table,
        live=place.live.format(s="s"),
        column=f"s.{name(column)}",
        database=database,
        carried=carried.stored,
        time=time,
        type=verbatim(movement.type),
        value_of=verbatim(time.value.template).format,
        rounded=time.rounding and verbatim(time.rounding).format,
    )
