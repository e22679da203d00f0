"""The calls that give the time, and the same SELECT with a given time in their place.

They are found by their words, so that a SELECT which the analysis cannot follow has them replaced too.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from kdscdc.lineage.parsing.skim import words_of
from kdscdc.lineage.parsing.syntax import CLOCK_CALLS, Edit, edited, function_name, span_of, statement
from kdscdc.lineage.resolving.context import Statement
from kdscdc.lineage.tables import quoted

CLOCK = "_kdscdc_clock"
"""The step of a `with` that has one row, with the time in `as_of`. Also the input under which a step is recorded."""


class ClockCall(NamedTuple):
    start: int
    end: int
    name: str
    precision: str
    """With its brackets, or empty."""

    @property
    def as_of_step(self) -> str:
        """A subquery that gives what the call does, under the same name."""
        return f"(select as_of::{CLOCK_CALLS[self.name]}{self.precision} as {quoted(self.name)} from {CLOCK})"


def calls_in(text: str) -> Iterator[ClockCall]:
    tokens = statement(text)[1]
    words = words_of(tokens)
    for number, word in enumerate(words):
        if word.text not in CLOCK_CALLS or not word.is_name:
            continue
        first = number - 2 if (words[number - 2].text, words[number - 1].bare) == ("pg_catalog", ".") else number
        if words[first - 1].bare in (".", "as"):
            continue
        opening, inside, closing = (words[number + ahead].bare for ahead in (1, 2, 3))
        if not word.text.startswith(("current_", "local")):
            if (opening, inside) == ("(", ")"):
                yield ClockCall(tokens[first].start, tokens[number + 2].end + 1, word.text, "")
        elif word.bare and (opening, closing) == ("(", ")") and inside.isdigit():
            yield ClockCall(tokens[first].start, tokens[number + 3].end + 1, word.text, f"({inside})")
        elif word.bare:
            yield ClockCall(tokens[first].start, tokens[number].end + 1, word.text, "")


@functools.lru_cache(1024)
def as_of_step(select: str) -> str:
    """The SELECT, with each call reading CLOCK."""
    return edited(select, ((call.start, call.end, call.as_of_step) for call in calls_in(select)))


def spelling_out_calls(text: str, bound: Statement) -> Iterator[Edit]:
    """The edits for what reads the clock with no such call: `age(x)`, and an old dump's `('now'::text)::date`."""
    for node in bound.tree.find_all(exp.Anonymous, exp.Paren):
        if function_name(node) == "age" and len(node.expressions) == 1 and _is_built_in(node):
            yield (inside := text.index("(", node.meta["end"]) + 1), inside, "current_date, "
        elif isinstance(node, exp.Paren) and _is_now_as_text(node.this) and _is_cast_to_a_time(node):
            yield *span_of(node.this), "now()"


def _is_built_in(call: exp.Expr) -> bool:
    return not isinstance(call.parent, exp.Dot) or call.parent.this.name == "pg_catalog"


def _is_now_as_text(node: exp.Expr) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type("text") and node.this.is_string and node.this.name == "now"


def _is_cast_to_a_time(node: exp.Expr) -> bool:
    return isinstance(cast := node.parent, exp.Cast) and cast.to.is_type(*exp.DataType.TEMPORAL_TYPES)
