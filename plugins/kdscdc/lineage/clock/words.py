"""The words that PostgreSQL reads by the clock wherever it turns text into a time, such as 'today'.

Only PostgreSQL can tell which literals it reads as times: see `without_each_clock_word`. A row's text can hold such a
word too. So text is cast to a time by way of a domain that refuses them, and that row is set aside.
"""

import re
from collections.abc import Iterator

from sqlglot import exp

from kdscdc.lineage.parsing.syntax import Edit, JsonText, edited, function_name, name_of, span_of, statement
from kdscdc.lineage.resolving.context import Statement
from kdscdc.lineage.tables import is_text, quoted

CLOCK_WORD = re.compile(r"(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])", re.IGNORECASE)
GUARD = "cdc.clockless"
_SAME_THROUGH_TEXT = re.compile(r"(date|timestamp|timestamptz|daterange|tsrange|tstzrange)\b")
"""Whatever can be cast to one of these gives the same value by way of its text."""
_OTHER_TIMES = re.compile(r"(time|timetz|(date|ts|tstz)multirange)\b")
_TO_RECORDS = re.compile(r"(jsonb?)_(to|populate)_record(set)?")
_PASSING = re.compile(r"passing\s*(?:by\s+(?:ref|value)\b)?(.+?)(?:\bby\s+(?:ref|value)\s*)?$", re.I | re.S)
_NEVER_TEXT = (exp.Add, exp.Sub, exp.AtTimeZone, exp.Array, exp.Null)
_GIVING_TIMES = {"date_bin", "date_trunc", "make_date", "make_timestamp", "timezone", "to_date", "to_timestamp"}


def without_each_clock_word(text: str) -> Iterator[tuple[str, str]]:
    """Each literal that holds such a word, with the text in which that one word is no time at all."""
    for token in statement(text)[1]:
        for word in CLOCK_WORD.finditer(token.text) if token.token_type.name.endswith("STRING") else ():
            changed = edited(token.text, [(*word.span(), "never")]).replace("'", "''")
            yield token.text, edited(text, [(token.start, token.end + 1, f"'{changed}'")])


def guarding_casts(text: str, bound: Statement) -> Iterator[Edit]:
    """The edits that guard each cast to a time of what may be text."""
    for node in bound.tree.find_all(exp.Cast, exp.Anonymous):
        if isinstance(node, exp.Cast) and "span" in node.to.meta:
            start, end = span_of(node.to)
            if not _may_read_text(bound, node.this, text[start:end].lower()):
                continue
            if node.meta.get("closing", -1) < end:
                yield start, start, f"{GUARD}::"
            else:
                yield start, node.meta["closing"] + 1, f"{GUARD})::{text[start:end]}"
        elif len(node.expressions) == 1 and _may_read_text(bound, node.expressions[0], function_name(node) or ""):
            # The name of a type can be called, as in date(note).
            yield (opening := text.index("(", node.meta["end"])), opening, "(cast"
            yield node.meta["closing"], node.meta["closing"], f" as {GUARD})"


def guarding_documents(text: str, bound: Statement) -> Iterator[Edit]:
    """The edits that guard each JSON or XML document from which a column list takes times.

    The document is first read by a copy of the call, in which those columns have the guard as their type.
    """
    for call in bound.tree.find_all(exp.Anonymous, exp.XMLTable):
        if isinstance(call, exp.XMLTable):
            yield from _guarding_xml(text, call)
        elif (found := _TO_RECORDS.fullmatch(function_name(call) or "")) and call.expressions:
            yield from _guarding_json(text, call, found[1])


def _guarding_json(text: str, call: exp.Expr, kind: str) -> Iterator[Edit]:
    item = call.find_ancestor(exp.Table, exp.Lateral, exp.Select)
    alias = item.args.get("alias") if item else None
    if times := _time_columns(text, alias.args.get("columns") or [] if alias else []):
        start, end = _last_argument(text, call.meta["closing"])
        function = (function_name(call) or "").replace("populate", "to")
        columns = ", ".join(f"{quoted(name_of(each.this))} {GUARD}" for each in times)
        yield from _after_reading(f"{function}({text[start:end]}) as _guard ({columns})", start, end, kind)


def _last_argument(text: str, closing: int) -> tuple[int, int]:
    """The place of the last argument of the call that this bracket closes."""
    depth = 0
    for token in reversed([token for token in statement(text)[1] if token.start < closing]):
        mark = text[token.start]
        depth += (mark in ")]") - (mark in "([")
        if depth < 0 or (depth == 0 and mark == ","):
            break
    return token.end + 1, closing


def _guarding_xml(text: str, call: exp.XMLTable) -> Iterator[Edit]:
    if not (times := _time_columns(text, call.args.get("columns") or [])):
        return
    columns_start = span_of(call.args["columns"][0].args.get("kind") or times[0].args["kind"])[0]
    words = {token.text.lower(): token for token in statement(text)[1] if token.start < columns_start}
    start, end = words["xmltable"].start, call.meta["closing"] + 1
    guarded = [(a - start, b - start, GUARD) for a, b in (span_of(each.args["kind"]) for each in times)]
    passing = _PASSING.match(text, words["passing"].start, words["columns"].start)
    if passing:
        yield from _after_reading(f"{edited(text[start:end], guarded)} as _guard", *passing.span(1), "xml")


def _time_columns(text: str, columns: list[exp.Expr]) -> list[exp.Expr]:
    typed = (each for each in columns if (kind := each.args.get("kind")) and "span" in kind.meta)
    names = ((each, text[slice(*span_of(each.args["kind"]))].lower().removeprefix("pg_catalog.")) for each in typed)
    return [each for each, name in names if _SAME_THROUGH_TEXT.match(name) or _OTHER_TIMES.match(name)]


def _after_reading(rows: str, start: int, end: int, kind: str) -> Iterator[Edit]:
    """The edits by which the value at this place is given only once all these rows were read."""
    yield start, start, f"(case when (select pg_catalog.count(*) from {rows}) is not null then ("
    yield end, end, f"\n)::{kind} end)"


def _may_read_text(bound: Statement, value: exp.Expr, to: str) -> bool:
    kind, value, to = bound.type_of(value), value.unnest(), to.removeprefix("pg_catalog.").strip('"')
    if isinstance(value, exp.Literal | exp.RawString | exp.ByteString | exp.UnicodeString):
        return False
    if is_text(kind) or isinstance(value, JsonText):
        return bool(_SAME_THROUGH_TEXT.match(to) or _OTHER_TIMES.match(to))
    is_no_text = kind or isinstance(value, _NEVER_TEXT) or function_name(value) in _GIVING_TIMES
    return not is_no_text and bool(_SAME_THROUGH_TEXT.match(to))
