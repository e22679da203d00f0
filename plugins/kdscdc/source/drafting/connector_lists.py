"""The connector's lists of tables and columns. Debezium reads each as regular expressions, in any case."""

import re
from collections.abc import Iterable

from more_itertools import last

from kdscdc.source.catalog import SourceTable

_SAME_CASE = "(?-i)"


def included_tables(tables: Iterable[tuple[str, str]], others: Iterable[SourceTable]) -> str:
    """The table.include.list for these schemas and names. `others` must not be taken for one of them."""
    rivals = {f"{table.schema}.{table.name}".lower() for table in others}
    names = (f"{schema}.{table}" for schema, table in tables)
    return ",".join((_SAME_CASE if name.lower() in rivals else "") + _exactly(name) for name in names)


def table_pattern(schema: str, table: str, *, any_schema: bool = False) -> str:
    """The pattern for one table. With `any_schema`, a star in the schema stands for any text."""
    schemas = ".*".join(map(_exactly, schema.split("*") if any_schema else [schema]))
    return _SAME_CASE + schemas + _exactly(f".{table}")


def column_pattern(schema: str, table: str, column: str, *, any_schema: bool = False) -> str:
    return table_pattern(schema, table, any_schema=any_schema) + _exactly(f".{column}")


def lists_column(patterns: str, table: SourceTable, column: str) -> bool:
    return lists(patterns, f"{table.schema}.{table.name}.{column}")


def lists(patterns: str, name: str) -> bool:
    """Whether a list has this table or column. A pattern that only Java can read counts as no match."""
    for pattern in map(str.strip, patterns.split(",")):
        flags = re.NOFLAG if pattern.startswith(_SAME_CASE) else re.IGNORECASE
        try:
            if re.fullmatch(pattern.removeprefix(_SAME_CASE), name, flags):
                return True
        except re.error:
            continue
    return False


def as_property(text: str) -> str:
    """Text for a file of Java's properties, which has escapes for UTF-16 only."""
    units = text.encode("utf-16-be").hex(" ", 2).split()
    return "".join(
        chr(code) if 32 <= (code := int(unit, 16)) < 127 and code != ord("\\") else f"\\u{unit}" for unit in units
    )


def read_property(text: str, name: str) -> str:
    """A property's value in a file, under any prefix. It is empty if the file has none."""
    lines = re.findall(rf"^[ \t]*(?:[\w.]+\.)?{re.escape(name)}[ \t]*[=:](.*)", re.sub(r"\\\n\s*", "", text), re.M)
    units = lines[-1].strip().encode("ascii", "backslashreplace").decode("unicode_escape") if lines else ""
    return units.encode("utf-16", "surrogatepass").decode("utf-16")


def with_property(text: str, name: str, value: str, beside: str) -> str:
    """A file with another value for a property. One that it lacks goes after `beside`, under the same prefix."""

    def line(of: str) -> re.Match[str] | None:
        pattern = rf"^([ \t]*(?:[\w.]+\.)?){re.escape(of)}[ \t]*[=:](?:.*\\\n)*.*"
        return last(re.finditer(pattern, text, re.M), None)

    if found := line(name):
        return f"{text[: found.start()]}{found[1]}{name}={as_property(value)}{text[found.end() :]}"
    if found := line(beside):
        return f"{text[: found.end()]}\n{found[1]}{name}={as_property(value)}{text[found.end() :]}"
    return text


def _exactly(name: str) -> str:
    """The pattern for just this name. It has no comma, which ends a pattern, and no dollar, which starts a variable."""

    def escaped(found: re.Match[str]) -> str:
        return f"[{found[0]}]" if found[0] in " .-+*?()|#%@!/:;<=>'\"~" else f"\\x{ord(found[0]):02x}"

    return re.sub(r"[^\w\x80-\U0010ffff]", escaped, name, flags=re.ASCII)
