"""Which of its tables' columns each column of a SELECT is made of. This is for people's tools: no scope rests on it."""

from collections.abc import Mapping, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage

from kdscdc.lineage.parsing.syntax import NotUnderstoodError, parse
from kdscdc.lineage.tables import quoted


def column_sources(text: str, reads: Mapping[str, Sequence[str]]) -> dict[str, set[tuple[str, str]]]:
    """Each output's tables and columns. It is empty for a SELECT that sqlglot cannot follow."""
    schema = {quoted(table): dict.fromkeys(map(quoted, columns), "text") for table, columns in reads.items() if columns}
    try:
        outputs = lineage(None, parse(text), schema=schema, dialect="postgres")
    except (NotUnderstoodError, SqlglotError, RecursionError):
        return {}
    return {
        output: {
            (node.expression.name, exp.to_column(node.name, dialect="postgres").name)
            for node in root.walk()
            if isinstance(node.expression, exp.Table) and node.expression.name in reads
        }
        for output, root in outputs.items()
    }
