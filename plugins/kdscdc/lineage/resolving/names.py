"""Which column a name means, and which name an output gets, by PostgreSQL's rules."""

from dataclasses import dataclass, field

from sqlglot import exp

from kdscdc.lineage.parsing.syntax import NotUnderstoodError, clock_call, function_name, name_of
from kdscdc.lineage.resolving.model import FullJoin, Merged, Ref, Source, Term, Unknown

NAMELESS = "?column?"
_NAMED_BY_SYNTAX: dict[type[exp.Expr], str] = {
    exp.Array: "array",
    exp.AtTimeZone: "timezone",
    exp.Exists: "exists",
    exp.Extract: "extract",
    exp.Overlay: "overlay",
    exp.StrPosition: "position",
    exp.Substring: "substring",
    exp.Tuple: "row",
}
_NAMED_BY_CONTENT = (exp.Paren, exp.Cast, exp.Bracket, exp.Collate, exp.Window, exp.Filter, exp.WithinGroup)


@dataclass
class NamedColumns:
    """Columns that a name or a star can reach."""

    columns: list[tuple[str, Term]] = field(default_factory=list)
    is_open: bool = False
    """Whether it may have more columns: those of a function that the analysis does not know."""

    def find(self, name: str) -> Term | None:
        return next((term for each, term in self.columns if each == name), None)

    def star(self) -> list[tuple[str, Term]]:
        if self.is_open:
            raise NotUnderstoodError("a star over a function whose columns are not known")
        return self.columns


@dataclass
class Joined:
    """Some items of a FROM clause."""

    row: NamedColumns = field(default_factory=NamedColumns)
    aliases: dict[str, NamedColumns] = field(default_factory=dict)
    sources: frozenset[Source] = frozenset()
    solid: frozenset[Source | Merged | FullJoin] = frozenset()

    @classmethod
    def of(cls, source: Source, names: list[str], is_open: bool = False) -> "Joined":
        row = NamedColumns([(name, Ref(source, place)) for place, name in enumerate(names)], is_open)
        return cls(row, {source.alias: row}, frozenset({source}), frozenset({source}))

    def beside(self, other: "Joined") -> "Joined":
        row = NamedColumns(self.row.columns + other.row.columns, self.row.is_open or other.row.is_open)
        return Joined(row, self.aliases | other.aliases, self.sources | other.sources, self.solid | other.solid)


@dataclass(frozen=True)
class Names:
    """The FROM items that an expression can see, innermost first."""

    levels: tuple[Joined, ...] = ()

    def within(self, level: Joined) -> "Names":
        return Names((level, *self.levels))

    def row(self, alias: str) -> NamedColumns | None:
        return next((level.aliases[alias] for level in self.levels if alias in level.aliases), None)

    def row_named(self, column: exp.Column) -> NamedColumns | None:
        """The row that the name means if it is no column's: that of `t`, `t.*` or `t.some_function`."""
        name = name_of(column.this)
        if column.args.get("table"):
            row = self.row(name_of(column.args["table"]))
            return None if row and row.find(name) else row
        return None if any(level.row.find(name) for level in self.levels) else self.row(name)

    def resolve(self, column: exp.Column) -> tuple[Term, list[Term]]:
        """The column's term, and the terms that it may read. PostgreSQL reports a name that means nothing."""
        if column.args.get("db"):
            raise NotUnderstoodError("a column named with its schema")
        name = name_of(column.this)
        if column.args.get("table"):
            row = self.row(name_of(column.args["table"])) or NamedColumns()
            if term := row.find(name):
                return term, [term]
            return Unknown(), [term for _, term in row.columns]
        may_be_hidden = False
        for level in self.levels:
            if term := level.row.find(name):
                return Unknown() if may_be_hidden else term, [term]
            may_be_hidden |= level.row.is_open
        return Unknown(), [term for _, term in (self.row(name) or NamedColumns()).columns]


def renamed(names: list[str], alias: exp.Expr | None) -> list[str]:
    """Columns' names after an alias such as `t(a, b)`."""
    listed = alias.args.get("columns") or [] if alias else []
    given = [name_of(each.this if isinstance(each, exp.ColumnDef) else each) for each in listed]
    return given + names[len(given) :]


def output_name(node: exp.Expr) -> str:
    if isinstance(node, exp.Alias):
        return name_of(node.args["alias"])
    if isinstance(node, exp.Column):
        return name_of(node.this)
    if isinstance(node, exp.Dot):
        return name_of(node.expression) if isinstance(node.expression, exp.Identifier) else output_name(node.expression)
    if isinstance(node, (*_NAMED_BY_CONTENT, exp.Subquery, exp.SetOperation)):
        return output_name(node.this)
    if isinstance(node, exp.Select) and node.expressions:
        return output_name(node.expressions[0])
    if isinstance(node, exp.Case):
        name = output_name(node.args["default"]) if node.args.get("default") else NAMELESS
        return "case" if name == NAMELESS else name
    if isinstance(node, exp.Trim):
        return {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "btrim")
    return function_name(node) or clock_call(node) or _NAMED_BY_SYNTAX.get(type(node), NAMELESS)
