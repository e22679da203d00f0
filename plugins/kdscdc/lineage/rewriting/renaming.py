"""Names in FROM, replaced in the text by what they stand for: a table's declared name, or a SELECT with no table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from sqlglot import exp

from kdscdc.errors import DeclarationError
from kdscdc.lineage.parsing.syntax import (
    Edit,
    NotUnderstoodError,
    edited,
    name_of,
    named_items,
    named_tables,
    parse,
    statement,
    visible_ctes,
)
from kdscdc.lineage.tables import quoted

_MOST_CHARACTERS = 500_000  # SELECTs that each read the one before twice open up into exponentially many.


def with_declared_names(text: str, declared: Mapping[str, str]) -> str:
    """The text with declared names, if it parses. `declared` is by other name, with a dot after any schema."""
    try:
        tree = parse(text)
    except NotUnderstoodError:
        return text
    edits = list(_columns(tree, declared))
    needed = set()
    for table in named_items(tree):
        written = _in_its_database(table.parts)
        if written in declared and written not in visible_ctes(table):
            name = declared[written]
            needed |= {name} & set(visible_ctes(table))
            edits += _replacing(text, table, quoted(name), is_named=name == name_of(table.this))
    return edited(text, [*edits, *_renaming_ctes(text, tree, needed)])


def with_subqueries(text: str, selects: Mapping[str, str]) -> str:
    """The text with each of these SELECTs in the place of its name, as PostgreSQL does with a view."""
    try:
        tree = parse(text)
        reads = {name: set(named_tables(parse(select))) for name, select in selects.items()}
    except NotUnderstoodError as error:
        raise DeclarationError(
            f"expected SQL that can be joined with that of {', '.join(selects)}, for `stored: false`: "
            f"the analysis does not understand {error}"
        ) from None
    edits: list[Edit] = []
    needed = set()
    for table in named_items(tree):
        if (name := ".".join(map(name_of, table.parts))) in selects and name not in visible_ctes(table):
            needed |= reads[name] & set(visible_ctes(table))
            edits += _replacing(text, table, f"(\n{statement(selects[name])[0]}\n)", is_named=False)
    if len(whole := edited(text, [*edits, *_renaming_ctes(text, tree, needed)])) > _MOST_CHARACTERS:
        raise DeclarationError(
            f"expected at most {_MOST_CHARACTERS:,} characters with those of {', '.join(selects)}. Store one of them"
        )
    return whole


def with_starred_columns(text: str, columns: Mapping[str, Sequence[str]]) -> str:
    """The text in which a `*` over one of these tables gives only these columns, and none that the engine adds."""
    try:
        tables = list(named_items(parse(text)))
    except NotUnderstoodError:
        return text
    selects = ((each, each.find_ancestor(exp.Select)) for each in tables)
    starred = {name_of(table.this) for table, select in selects if select and _takes_all(select)} & columns.keys()
    narrowed = {name: f"select {', '.join(map(quoted, columns[name]))} from {quoted(name)}" for name in starred}
    return with_subqueries(text, narrowed) if narrowed else text


def _takes_all(select: exp.Select) -> bool:
    """Whether it takes columns that it does not name."""
    return select.is_star or any(join.method == "NATURAL" for join in select.find_all(exp.Join))


def _in_its_database(parts: list[exp.Expr]) -> str:
    """A table's name without the database before its schema. A SELECT sees one source database at a time."""
    return ".".join(map(name_of, parts[1:] if len(parts) == 3 else parts))


def _replacing(text: str, table: exp.Table, new: str, is_named: bool) -> Iterator[Edit]:
    """The edits that put `new` for a table. Unless that `is_named` like it, the table's name becomes the alias."""
    start, end = table.parts[0].meta["start"], table.this.meta["end"] + 1
    if not is_named:
        new += "" if table.alias else f" as {quoted(name_of(table.this))}"
        before = [token for token in statement(text)[1] if token.start < start]
        if table.args.get("only") and before[-1].text.lower() == "only":
            start = before.pop().start
        if before[-1].text.lower() == "table":
            start, new = before[-1].start, f"select * from {new}"
    yield start, end, new


def _renaming_ctes(text: str, tree: exp.Expr, needed: Collection[str]) -> Iterator[Edit]:
    """The edits that give other names to the CTEs that would hide these tables."""
    free = (name for number in count(1) if (name := f"cte_{number}") not in text.lower())
    names = dict(zip(sorted(needed), free, strict=False))
    for cte in tree.find_all(exp.CTE):
        if (name := name_of(word := cte.args["alias"].this)) in names:
            yield word.meta["start"], word.meta["end"] + 1, names[name]
    for table in named_items(tree):
        if (name := name_of(table.this)) in names and not table.db and name in visible_ctes(table):
            yield from _replacing(text, table, names[name], is_named=False)


def _columns(tree: exp.Expr, declared: Mapping[str, str]) -> Iterator[Edit]:
    """The edits that take the database and the schema off a column such as `public.orders.id`."""
    for column in tree.find_all(exp.Column):
        *table, _ = column.parts
        if len(table) > 1 and _in_its_database(list(table)) in declared:
            yield table[0].meta["start"], table[-1].meta["start"], ""
