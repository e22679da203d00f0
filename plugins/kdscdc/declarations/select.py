"""What a target's SELECT reads and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema
from sqlglot.tokenizer_core import TokenType

from kdscdc.declarations.files import mistake, read_text
from kdscdc.declarations.tables import Input

_MAX_DEPTH = 12


@dataclass(frozen=True)
class Origin:
    """The input column that an output column copies."""

    alias: str
    input: Input
    column: str


@dataclass(frozen=True)
class Select:
    text: str
    """As written, less a final semicolon."""
    normalized: str
    columns: tuple[str, ...]
    reads: Mapping[Input, tuple[str, ...]]
    origins: Mapping[str, Origin]
    computed: frozenset[str]
    """The columns that are more than a copy or a cast of an input's column."""
    casts: frozenset[str]
    windows: tuple[frozenset[str], ...]
    """For each window function, the names of the columns that it partitions by."""


def read_select(path: Path, inputs: Mapping[str, Input]) -> Select:
    text = read_text(path)
    try:
        statements = [s for s in sqlglot.parse(text, dialect=Postgres) if s and not isinstance(s, exp.Semicolon)]
        if len(statements) != 1 or not isinstance(query := statements[0], exp.Query) or query.find(exp.DML, exp.Into):
            raise mistake(path, "SELECT", "expected exactly one SELECT, which changes nothing")
        normalized = query.sql(dialect=Postgres, comments=False)
        # Only names matter here. The schema is not normalized, because declared names are case-sensitive.
        schema = {name: dict.fromkeys(source.columns, "text") for name, source in inputs.items()}
        known = MappingSchema(schema, dialect=Postgres, normalize=False)  # type: ignore[arg-type]
        scopes = traverse_scope(qualify(query, dialect=Postgres, schema=known, validate_qualify_columns=False))
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise mistake(path, f"line {first.get('line', 1)}", f"expected SQL: {first.get('description')}") from None
    except SqlglotError as error:
        raise mistake(path, "SELECT", f"expected the columns of declared tables: {error}") from None

    reads: dict[Input, set[str]] = {}
    for scope in scopes:
        sources = _inputs_of(scope, inputs, path)
        for source in sources.values():
            reads.setdefault(source, set())
        for column in scope.expression.find_all(exp.Column):
            if column.table in sources:
                offered = sources[column.table].columns.keys()
                reads[sources[column.table]] |= offered if column.is_star else offered & {column.name}
        for whole_row in scope.expression.find_all(exp.TableColumn):
            if whole_row.name in sources:
                reads[sources[whole_row.name]] |= sources[whole_row.name].columns.keys()

    top = scopes[-1]
    sources = _inputs_of(top, inputs, path) if isinstance(query, exp.Select) else {}
    origins = {
        output.alias_or_name: Origin(copied.table, sources[copied.table], copied.name)
        for output in query.selects
        if isinstance(copied := output.unalias(), exp.Column) and copied.table in sources
    }
    columns = tuple(query.named_selects)
    if wrong := sorted({name for name in columns if columns.count(name) > 1 or name.startswith("_")}):
        expected = f"expected a name of its own for each column, with no leading underscore; found {', '.join(wrong)}"
        raise mistake(path, "SELECT", expected)
    ends = (token.start for token in Postgres().tokenize(text) if token.token_type == TokenType.SEMICOLON)
    ordered = {source: tuple(name for name in source.columns if name in names) for source, names in reads.items()}
    return Select(
        text=text[: next(ends, None)].strip(),
        normalized=normalized,
        columns=columns,
        reads=ordered,
        origins=origins,
        computed=frozenset(name for number, name in enumerate(columns) if not _gives_a_copy(top, number)),
        casts=frozenset(output.alias_or_name for output in query.selects if isinstance(output.unalias(), exp.Cast)),
        windows=tuple(
            frozenset(part.name for part in window.args.get("partition_by") or ())
            for window in query.find_all(exp.Window)
            if window.args.get("partition_by") or not window.alias
        ),
    )


def _gives_a_copy(scope: Scope, number: int, depth: int = 0) -> bool:
    """Whether an output holds an input column's values, through any subqueries and unions. In doubt, it does."""
    if depth > _MAX_DEPTH:
        return True
    if scope.set_operation_scopes:
        return all(_gives_a_copy(branch, number, depth + 1) for branch in scope.set_operation_scopes)

    def is_copy(value: Any) -> bool:
        if isinstance(value, exp.Alias | exp.Paren | exp.Cast):
            return is_copy(value.this)
        if isinstance(value, exp.Coalesce):
            return all(map(is_copy, [value.this, *value.expressions]))
        source = scope.sources.get(value.table) if isinstance(value, exp.Column) else None
        if (
            isinstance(source, Scope)
            and isinstance(inner := source.expression, exp.Query)
            and value.name in inner.named_selects
        ):
            return _gives_a_copy(source, inner.named_selects.index(value.name), depth + 1)
        return isinstance(value, exp.Column)

    return not isinstance(scope.expression, exp.Select) or is_copy(scope.expression.selects[number])


def _inputs_of(scope: Scope, inputs: Mapping[str, Input], path: Path) -> dict[str, Input]:
    found = {}
    for alias, source in scope.sources.items():
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            if source.db or source.name not in inputs:
                expected = f"expected one of {', '.join(inputs)}, with no schema, and quoted if it has capitals"
                raise mistake(path, f"table {'.'.join(part.name for part in source.parts)}", expected)
            found[alias] = inputs[source.name]
    return found
