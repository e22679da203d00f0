"""Checks on live rows. Each becomes a target of the engine's own, whose rows are those that break it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from kdscdc.declarations.check_names import check_name
from kdscdc.declarations.files import CheckFile, TargetFile
from kdscdc.declarations.targets import Check
from kdscdc.lineage.tables import quoted

FAILING_SINCE = "failing_since"
"""The column of a check's table that says when each row was written."""


@dataclass(frozen=True)
class Rule:
    """What must hold of each row of a table. All its parts are SQL."""

    values: Sequence[str]
    """What it looks at. `broken` has them as `checked_1` and so on."""
    broken: str
    counts_copies: bool = False
    """Whether `broken` may ask for `checked_copies`: how many rows have the same values."""

    @classmethod
    def not_null(cls, values: Sequence[str]) -> Self:
        return cls(values, " or ".join(f"{each} is null" for each in _checked(values)))

    @classmethod
    def unique(cls, values: Sequence[str]) -> Self:
        return cls(values, "checked_copies > 1", counts_copies=True)

    @classmethod
    def accepted_values(cls, accepted: Mapping[str, Sequence[str]]) -> Self:
        pairs = zip(_checked(list(accepted)), accepted.values(), strict=True)
        return cls(list(accepted), " or ".join(f"{value} not in ({', '.join(known)})" for value, known in pairs))

    @classmethod
    def relationships(cls, links: Mapping[str, str], parent: str) -> Self:
        values = _checked(list(links))
        keys = ", ".join(f"{key} as key_{value}" for value, key in zip(values, links.values(), strict=True))
        matches = " and ".join(f"key_{value} = {value}" for value in values)
        lacks_parent = f"not exists (select 1 from (select {keys} from {parent}) as parent where {matches})"
        return cls(list(links), " and ".join([*(f"{value} is not null" for value in values), lacks_parent]))

    @classmethod
    def condition(cls, condition: str) -> Self:
        return cls([f"({condition}\n)"], "not checked_1")

    def select(self, table: str, key: Sequence[str], where: str | None) -> str:
        """The rows that break it, each with its key and the values."""
        named, values = list(map(quoted, key)), _checked(self.values)
        inner = [*named, *(f"{sql} as {name}" for sql, name in zip(self.values, values, strict=True))]
        filters = [f"({where}\n)"] if where else []
        if self.counts_copies:
            inner.append(f"count(*) over (partition by {', '.join(self.values)}) as checked_copies")
            filters += [f"({each}) is not null" for each in self.values]
        rows = f"select {', '.join(inner)} from {table}" + (f" where {' and '.join(filters)}" if filters else "")
        return f"select {', '.join([*named, *values])}\nfrom ({rows}) as checked\nwhere {self.broken}"


@dataclass(frozen=True)
class WrittenCheck:
    """A check as it was declared, in a target's YAML or as a dbt test."""

    name: str
    file: Path
    check: Check
    rule: Rule | str
    """Or a SELECT that must give no rows."""
    table: str = ""
    """The declared name of what a `Rule` is about, with `curated.` before a target's."""
    where: str | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    """As those of a `Model`."""

    @property
    def options(self) -> TargetFile:
        """With `across_tenants`, its SELECT sees the rows as they are stored, and no tenant's role reads its table."""
        scope = _checked(self.rule.values) if isinstance(self.rule, Rule) and self.rule.counts_copies else []
        options = TargetFile(across_tenants=True, written_at=FAILING_SINCE)
        return options.model_copy(update={"scope": tuple(scope)}) if scope else options

    def select(self, key: Sequence[str]) -> str:
        return self.rule if isinstance(self.rule, str) else self.rule.select(in_sql(self.table), key, self.where)


def written_check(declared: CheckFile, target: str, pipeline: str, file: Path) -> WrittenCheck:
    words, rule = _rule(declared)
    title = f"{target}: {' '.join((declared.name or words).split())}"
    name = check_name(title, (pipeline, target, declared.model_dump(exclude_defaults=True)))
    check = Check(title, is_warning=declared.severity == "warn")
    return WrittenCheck(name, file, check, rule, f"curated.{target}", declared.where)


def in_sql(table: str) -> str:
    return ".".join(map(quoted, table.split(".")))


def literal(value: object) -> str:
    """A value as an untyped constant, which PostgreSQL reads by the type of the column beside it."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return "'" + text.replace("'", "''") + "'"


def _rule(declared: CheckFile) -> tuple[str, Rule | str]:
    """The rule, in words and in SQL."""
    if columns := declared.not_null:
        return f"not_null {', '.join(columns)}", Rule.not_null(list(map(quoted, columns)))
    if columns := declared.unique:
        return f"unique {', '.join(columns)}", Rule.unique(list(map(quoted, columns)))
    if accepted := declared.accepted_values:
        constants = {quoted(column): list(map(literal, values)) for column, values in accepted.items()}
        return f"accepted_values {', '.join(accepted)}", Rule.accepted_values(constants)
    if links := declared.relationships:
        [parent] = {each.rpartition(".")[0] for each in links.values()}
        keys = {quoted(column): quoted(key.rpartition(".")[2]) for column, key in links.items()}
        return f"relationships {', '.join(links)} to {parent}", Rule.relationships(keys, in_sql(parent))
    if declared.condition:
        return declared.condition, Rule.condition(declared.condition)
    assert declared.select
    return "select", declared.select


def _checked(values: Sequence[str]) -> list[str]:
    return [f"checked_{number + 1}" for number in range(len(values))]
