"""Seeds as lookup tables, with the names, the types and the nulls that `dbt seed` gives them."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from kdscdc.declarations.columns import MAX_NAME_BYTES
from kdscdc.declarations.csv_files import read_csv_text, refusal
from kdscdc.declarations.dbt.manifest import Config
from kdscdc.declarations.files import mistake
from kdscdc.declarations.lookup_columns import TYPES, LookupColumn
from kdscdc.declarations.lookups import MOST_BYTES, MOST_ROWS, LookupInput, lookup_table
from kdscdc.events.types import INTEGER_BITS, ColumnType

_BESIDE_A_NUMBER = re.compile("[,%$\u20ac\u00a3\u00a5]")
_GUESSES = {
    "integer": r"[-+]?\d+(\.0*)?",
    "double precision": r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?",
    "date": r"\d{4}-\d\d?-\d\d?",
    "timestamp": r"\d{4}-\d\d?-\d\d?[ t]\d\d?:\d\d(:\d\d(\.\d+)?)?(z|[-+]\d\d:?\d\d)?",
    "boolean": "true|false",
}
_NUMBERS = ("integer", "double precision")
_READ_AS = {
    **dict.fromkeys(INTEGER_BITS, "bigint"),
    **dict.fromkeys(("real", "double precision"), "numeric"),
    **dict.fromkeys(("varchar", "char"), "text"),
}


def read_seed(path: Path, config: Config, name: str, pipeline: str) -> LookupInput:
    if len(lookup_table(pipeline, name).encode()) > MAX_NAME_BYTES:
        raise mistake(path, "file name", "expected a shorter name")
    header, body = _rows(path, config.delimiter)
    types, values = {}, []
    for place, heading in enumerate(header):
        column = heading.lower() if config.quote_columns is False else heading
        if not column or column in types or len(column.encode()) > MAX_NAME_BYTES:
            raise refusal(path, 1, f"Column {place + 1} needs another name: this one is taken, or too long.")
        cells = [(line, _cell(row, place)) for line, row in body]
        if not (written := config.column_types.get(heading)):
            written = _guessed([cell.strip() for _, cell in cells if cell])
            cells = [(line, _bare(cell) if written in _NUMBERS else cell) for line, cell in cells]
        kind = _declared(path, heading, written)
        types[column] = str(kind)
        values.append(_values(path, column, kind, cells))
    return LookupInput(name, pipeline, types, list(zip(*values, strict=True)))


def _rows(path: Path, delimiter: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, and each row with its line."""
    text = read_csv_text(path, MOST_BYTES, "a seed that is no declared table")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    try:
        header, body = next(reader, []), [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise refusal(path, reader.line_num, f"This is not CSV ({error}).") from None
    if not header:
        raise refusal(path, 1, "Expected a header that names the columns.")
    if len(body) > MOST_ROWS:
        raise mistake(path, "rows", f"expected at most {MOST_ROWS:,}. Load a larger seed at the source, and declare it")
    if too_long := [line for line, row in body if len(row) > len(header)]:
        raise refusal(path, too_long[0], "The row has a cell under no heading.")
    return header, body


def _cell(row: list[str], place: int) -> str:
    """The cell, or nothing for a null."""
    return row[place] if place < len(row) and row[place].strip().lower() not in ("", "null") else ""


def _bare(number: str) -> str:
    return _BESIDE_A_NUMBER.sub("", number.strip())


def _guessed(cells: Sequence[str]) -> str:
    for kind, pattern in _GUESSES.items():
        if all(re.fullmatch(pattern, _bare(cell) if kind in _NUMBERS else cell, re.I | re.A) for cell in cells):
            return kind
    return "text"


def _declared(path: Path, column: str, written: str) -> ColumnType:
    with suppress(ValueError):
        kind = ColumnType.parse("double precision" if written.lower() == "float" else written)
        if _READ_AS.get(kind.kind, kind.kind) in TYPES and not kind.array:
            return ColumnType("text") if kind.family == "text" else kind
    expected = f"expected a number, a text, a boolean, a time or a uuid; found {written}. Cast it in a model"
    raise mistake(path, f"column_types.{column}", expected)


def _values(path: Path, name: str, kind: ColumnType, cells: Sequence[tuple[int, str]]) -> list[str | None]:
    """The cells as PostgreSQL reads them. One that it would refuse must not reach it: that would stop every target."""
    family = _READ_AS.get(kind.kind, kind.kind)
    trimmed = cells if family == "text" else [(line, cell.strip()) for line, cell in cells]
    values = LookupColumn(path, name, trimmed, ",").values(family, guessed=False)
    for (line, _), value in zip(cells, values, strict=True):
        if value and family in ("bigint", "numeric") and abs(Decimal(value)) >= _too_large(kind):
            raise refusal(path, line, f"{name} is too large for {kind}. Give it another type in `column_types`.")
    return values


def _too_large(kind: ColumnType) -> Decimal:
    """The least number that does not fit the type."""
    if kind.kind in INTEGER_BITS:
        return Decimal(2) ** (INTEGER_BITS[kind.kind] - 1)
    if kind.precision:
        return Decimal(10) ** (kind.precision - (kind.scale or 0)) - Decimal(5).scaleb(-1 - (kind.scale or 0))
    return Decimal("3.4e38" if kind.kind == "real" else "inf")
