"""What a target's SELECT reads and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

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
    if len(set(columns)) < len(columns) or any(name.startswith("_") for name in columns):
        raise mistake(path, "SELECT", "expected a name of its own for each column, with no leading underscore")
    ends = (token.start for token in Postgres().tokenize(text) if token.token_type == TokenType.SEMICOLON)
    ordered = {source: tuple(name for name in source.columns if name in names) for source, names in reads.items()}
    return Select(text[: next(ends, None)].strip(), normalized, columns, ordered, origins)


def _inputs_of(scope: Scope, inputs: Mapping[str, Input], path: Path) -> dict[str, Input]:
    found = {}
    for alias, source in scope.sources.items():
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            if source.db or source.name not in inputs:
                expected = f"expected one of {', '.join(inputs)}, with no schema, and quoted if it has capitals"
                raise mistake(path, f"table {'.'.join(part.name for part in source.parts)}", expected)
            found[alias] = inputs[source.name]
    return found
