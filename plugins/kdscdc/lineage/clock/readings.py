"""What a step of the clock can change in a SELECT's result.

A *reading* is an expression of the clock and constants, taken as wide as it goes: `now() - interval '30 days'`. While
no reading has another value, no row has. If a reading is only compared with a stored time, the comparison turns only
for the rows whose time lies between its old and its new value. Those count as changed rows, and the paths do the rest.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from kdscdc.lineage.clock.calls import calls_in
from kdscdc.lineage.parsing.functions import AGGREGATES, gives_a_set
from kdscdc.lineage.parsing.syntax import COMPARISONS, NotUnderstoodError, clock_call, function_name, is_query, span_of
from kdscdc.lineage.resolving.context import Statement
from kdscdc.lineage.resolving.model import Computed, Derived, Merged, Occurrence, Picked, Ref, Term, Unknown
from kdscdc.lineage.resolving.terms import is_stored, parts_of, refs_of, template_of
from kdscdc.lineage.results import ClockReading, ComparedTime, Value
from kdscdc.lineage.tables import MOMENTS

_SHIFTS = re.compile(r"\{\}::\w+|\(\{\} ([-+]|at time zone) \{\}\)|date_trunc\('\w+', \{\}\)")
"""The templates that keep times in their order, but for a change of daylight saving or a month's end."""
_BEYOND_ALL = re.compile(r"('-?infinity'|null)(::\w+)?", re.IGNORECASE)
_VALUES = (exp.Func, exp.Unary, exp.Binary, exp.Between)
"""The nodes that can stand alone in a SELECT's list."""


def plain_readings(text: str) -> tuple[ClockReading, ...]:
    """Each call as a reading of its own. That is always right, and needs no analysis."""
    return tuple(dict.fromkeys(ClockReading(text[call.start : call.end]) for call in calls_in(text)))


def readings_of(text: str, bound: Statement) -> tuple[ClockReading, ...]:
    calls = [node for node in bound.tree.walk() if clock_call(node)]
    with suppress(NotUnderstoodError):
        if len(calls) == len(list(calls_in(text))):
            return tuple(dict.fromkeys(each for call in calls for each in _readings(text, bound, _widest(call))))
    return plain_readings(text)


def _widest(call: exp.Expr) -> exp.Expr:
    widest = node = call
    while node.parent and not _reads_rows(node := node.parent):
        if isinstance(node, _VALUES) and not isinstance(node, exp.If | exp.Kwarg | exp.Any | exp.All | exp.Escape):
            with suppress(NotUnderstoodError):
                span_of(node)
                widest = node
    return widest


def _reads_rows(expression: exp.Expr) -> bool:
    return any(
        isinstance(node, exp.Column | exp.Star | exp.Table | exp.Window | exp.Filter | exp.WithinGroup)
        or is_query(node)
        or gives_a_set(node)
        or function_name(node) in AGGREGATES
        for node in expression.walk()
    )


def _readings(text: str, bound: Statement, node: exp.Expr) -> Iterator[ClockReading]:
    """The reading, or for `now() - x > interval '1 day'` the bound with which that compares x."""
    keyword = None if isinstance(node, exp.Anonymous) else clock_call(node)  # The parser notes no place for one.
    sql = keyword or text[slice(*span_of(node))]
    if (others := _compared_with(node)) and (times := _times(bound, others)) is not None:
        yield ClockReading(sql, times)
        return
    if isinstance(difference := node.parent, exp.Sub):
        is_first = node is difference.this
        time, lengths = difference.expression if is_first else difference.this, _compared_with(difference)
        # A date less a date is a number of days.
        are_intervals = bound.type_of(time) != "date" or all(bound.type_of(each) == "interval" for each in lengths)
        if lengths and are_intervals and all(map(_is_constant, lengths)) and (times := _times(bound, [time])):
            moment = f"({sql})::timestamptz" if bound.type_of(time) == "timestamptz" else f"({sql})"
            for length in (text[slice(*span_of(each))] for each in lengths):
                yield ClockReading(f"{moment} {'-' if is_first else '+'} {_exactly(length)}", times)
            return
    yield ClockReading(sql)


def _is_constant(expression: exp.Expr) -> bool:
    return not _reads_rows(expression) and not any(map(clock_call, expression.walk()))


def _exactly(interval: str) -> str:
    """The interval in seconds, as PostgreSQL compares it: a day has 24 hours, and a year 360 days."""
    length = f"({interval})::interval"
    return f"(extract(epoch from {length}) - extract(year from {length}) * 453600) * interval '1 second'"


def _compared_with(node: exp.Expr) -> list[exp.Expr]:
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    if not ((test := node.parent) and (isinstance(test, exp.Between) or type(test) in COMPARISONS)):
        return []
    return [each for each in test.iter_expressions() if each is not node] if node is test.this else [test.this]


def _times(bound: Statement, nodes: list[exp.Expr]) -> tuple[ComparedTime, ...] | None:
    stored = _of_all(bound.terms.get(id(node)) or Unknown() for node in nodes)
    return None if stored is None else tuple(dict.fromkeys(map(_compared_time, stored)))


def _stored_times(term: Term) -> list[Term] | None:
    """Terms over one column each, such that the term's value is one of theirs in some row. None if there are none."""
    if isinstance(term, Computed) and _BEYOND_ALL.fullmatch(template_of(term)):
        return []
    if term.type not in MOMENTS:
        return None
    match term:
        case Ref(source=Occurrence()) if is_stored(term):
            return [term]
        case Ref(source=Derived(is_recursive=False) as subquery):
            return _of_all(branch.outputs[term.place] for branch in subquery.branches)
        case Picked():
            return _stored_times(term.argument)
        case Merged():
            return _of_all(term.parts)
        case Computed() if term.template.startswith("coalesce("):
            return _of_all(term.arguments)
        case Computed(arguments=(time, *constants)) if _SHIFTS.fullmatch(term.template):
            if all(isinstance(each, Computed) for constant in constants for each in parts_of(constant)):
                inner = _stored_times(time)
                return inner and [replace(term, arguments=(each, *constants)) for each in inner]
    return None


def _of_all(terms: Iterable[Term]) -> list[Term] | None:
    found = list(map(_stored_times, terms))
    return None if None in found else [term for terms in found for term in terms or ()]


def _compared_time(term: Term) -> ComparedTime:
    [column] = refs_of(term)
    assert isinstance(column.source, Occurrence) and column.type
    periods = tuple(part.period for part in parts_of(term) if isinstance(part, Computed) and part.period)
    rounding = None
    if isinstance(term, Computed) and term.period:
        rounding = term.template.format(f"{{}}::{term.arguments[0].type}")
    value = Value(template_of(term), (column.name,))
    return ComparedTime(column.source.table.name, value, column.type, periods, rounding)
