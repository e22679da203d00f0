"""Where each input's rows are stored, and how a target's SELECT reads them."""

from collections.abc import Mapping
from dataclasses import dataclass

from kdscdc.db.quoting import literal, name, verbatim
from kdscdc.db.statements import Statements
from kdscdc.declarations.inputs import Readable, TargetInput
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.declarations.times import UTC
from kdscdc.lineage.clock.calls import CLOCK, as_of_step

_sql = Statements(__file__)


@dataclass(frozen=True)
class InputTable:
    """An input's table. Its conditions have `{s}` for the table's alias."""

    table: str
    in_database: str = "true"
    """Whether a row is of the bound source database."""
    live: str = "true"
    visible: str = "true"
    """Whether it is live, has a tenant if it needs one, and has the values that the target reads."""
    mapping: str | None = None
    """What else a visible row needs of its store's mapping `t`, if the target's SELECT must join that."""

    def live_rows(self, alias: str) -> str:
        return _all_of(self.in_database, self.live).format(s=alias)

    def visible_rows(self, alias: str) -> str:
        return _all_of(self.in_database, self.visible).format(s=alias)


def _all_of(*conditions: str) -> str:
    return " and ".join(each for each in conditions if each != "true") or "true"


def place_of(input_: Readable, reader: Target) -> InputTable:
    if isinstance(input_, LookupInput):
        return InputTable(name("staging", input_.stored_in))
    if isinstance(input_, TargetInput):
        database, live = "%(source_database)s", "{s}.deleted_at is null" if input_.is_documents else "true"
        if input_.name in reader.common_inputs:
            database = f"cdc.common_database({literal(input_.pipeline)}, {database})"
        return InputTable(name(input_.schema, input_.target), f"{{s}}.source_database = {database}", live, live)
    table = name("staging", input_.stored_in)
    in_database = f"{{s}}.source_database = {input_.table.source_database_in_sql}"
    is_whole, mapping = _has_all_values(input_, reader), _mapping_condition(input_, reader)
    if input_.is_past:
        is_not_ignored = (
            "{s}._store is not null" if input_.is_history and input_.table.when_null == "ignored" else "true"
        )
        return InputTable(table, in_database, "true", _all_of(is_not_ignored, is_whole), mapping)
    live = "{s}._state = 'live'"
    return InputTable(table, in_database, live, _all_of(live, "{s}._resolved", is_whole), mapping)


def _mapping_condition(input_: Input, reader: Target) -> str | None:
    reads_mapping = not input_.stored.keys() >= set(reader.reads.get(input_, ()))
    if not (input_.table.mapped and (reads_mapping or input_.is_past)):
        return None
    if input_.table.has_shared_rows:
        return "coalesce(not t.ambiguous, {s}._store is null)"
    if input_.is_past:
        return "t.ambiguous is false"
    # Until a sweep comes to it, a row whose store has lost its mapping still counts as resolved.
    # In this form the join stays an outer one, and no plan starts from the mapping.
    return "coalesce(not t.ambiguous, false)"


def _has_all_values(input_: Input, reader: Target) -> str:
    """Whether a row has every value that the target reads. Null must not stand in for one that could not be stored."""
    table, read = input_.table, set(reader.reads.get(input_, ()))
    if "business_date" in read and table.business_date:
        read.add(table.business_date)
    columns = [each for place, each in enumerate(table.columns) if each in read and place not in table.placing_columns]
    listed = literal(columns).replace("{", "{{").replace("}", "}}")
    return f"({{s}}._cells is null or not cdc.has_refused({{s}}._cells, {listed}))" if columns else "true"


def input_steps(target: Target, only: Mapping[str, str] | None = None) -> str:
    """The inputs as steps of a `with`, each ending in a comma. `only` has more conditions on row `s`, by input."""
    steps = (
        _step(target, each, columns, (only or {}).get(each.name, "true")) for each, columns in target.reads.items()
    )
    stored = f"(select as_of from cdc.clocks where target = {literal(target.owner)})"
    # It has no clock yet while its table is being fitted.
    return _clock_step(target, f"coalesce({stored}, now())") + "".join(f"{step},\n\n" for step in steps)


def _clock_step(target: Target, as_of: str) -> str:
    if not target.select.clock:
        return ""
    return f"{CLOCK} as not materialized (select {as_of} as as_of where {_in_its_zone(target)}),\n\n"


def _in_its_zone(target: Target) -> str:
    return "true" if target.timezone == UTC else f"cdc.runs_in({literal(target.timezone)})"


def as_run(target: Target, select: str | None = None) -> str:
    """The target's SELECT, or a form of it, for a statement that starts with its `input_steps`."""
    text = select or target.select.text
    return verbatim(as_of_step(text) if target.select.clock else text)


def _step(target: Target, input_: Readable, columns: tuple[str, ...], only: str) -> str:
    place = place_of(input_, target)
    values = {c: f"s.{name(input_.stored[c][0])}" if c in input_.stored else f"t.{name(c)}" for c in columns}
    is_mapped = (place.mapping or "true").format(s="s")
    return _sql(
        "input",
        target=target,
        name=input_.name,
        table=place.table,
        values=values,
        needs_mapping=bool(place.mapping),
        visible=_all_of(place.visible_rows("s"), is_mapped, only, _in_its_zone(target)),
    )


def select_statement(target: Target, *, empty: bool = False) -> str:
    """The whole target, as its SELECT gives it for the bound source database, or for inputs that are `empty`."""
    only = {each.name: "false" for each in target.reads if empty}
    return _sql("all_rows", target=target, inputs=input_steps(target, only), select=as_run(target))


def select_over(target: Target, tables: Mapping[str, str], now: str = "now") -> str:
    """The whole target over other rows. `tables` has, for each name in `target.columns_read`, what to put after FROM.

    Each needs the columns that are read. `now` is what the clock says. Execute the statement with parameters, if only
    `{}`.
    """
    steps = (
        f"{name(input_)} as (select {', '.join(map(name, columns))} from {tables[input_]}),\n"
        for input_, columns in target.columns_read.items()
    )
    clock = _clock_step(target, f"{literal(now)}::timestamptz")
    return _sql("all_rows", target=target, inputs=clock + "".join(steps), select=as_run(target))
