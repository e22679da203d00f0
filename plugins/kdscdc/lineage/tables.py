"""The tables that a SELECT may read, as the analysis needs to know them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

TENANT_ID = "tenant_id"
BORROWED = "of "
"""How the name of a type starts that only PostgreSQL can tell: that of a column which another target computes."""
MOMENTS = ("date", "timestamp", "timestamptz")
TEMPORAL = frozenset({*MOMENTS, "time", "timetz"})
_WITHOUT_EQUALITY = {"json", "jsonpath", "xml", "box", "circle", "line", "lseg", "path", "point", "polygon"}
_WIDEST = {
    **dict.fromkeys(("smallint", "integer", "int", "int2", "int4", "int8"), "bigint"),
    **dict.fromkeys(("varchar", "character varying"), "text"),
    **dict.fromkeys(("char", "character"), "bpchar"),
    **dict.fromkeys(("bit", "bit varying"), "varbit"),
    "timestamp with time zone": "timestamptz",
    "timestamp without time zone": "timestamp",
    "time without time zone": "time",
    "time with time zone": "timetz",
}


class Tenancy(Enum):
    SHARED = "shared"
    """Its rows belong to no tenant."""
    ROUTED = "routed"
    """Each row has the tenant that it names, or the tenant of its parent."""
    MATCHED = "matched"
    """Each row has a tenant, but only the tenant column tells which: a history log, or another target."""


@dataclass(frozen=True, eq=False)
class KnownTable:
    name: str
    columns: Mapping[str, str]
    """Each column's type, in the order of `select *`. Unless the table is shared, one is `tenant_id`."""
    key: tuple[str, ...]
    tenancy: Tenancy = Tenancy.SHARED
    tenant_column: str | None = None
    """A root's own column that `tenant_id` copies."""
    parent: "KnownTable | None" = None
    link: tuple[str, ...] = ()
    """The columns that hold the parent's key."""
    per_tenant: frozenset[str] = frozenset()
    """Columns that are looked up from the tenant. They are not stored on the row, so no path or lookup uses them."""
    not_null: frozenset[str] = frozenset()
    """Columns that never hold null. A routed table's key, link and tenant need not be named."""
    whole_row: tuple[str, ...] = ()
    """The columns of a whole-row value, in their order, if the engine adds others."""
    may_hold_equal_rows: bool = False
    """A lookup table may. Its key is the whole row."""
    row_key: tuple[str, ...] = ()
    """If it holds versions, the key of their row. A join to that stays inside the tenant, as one to a key does."""
    has_shared_rows: bool = False
    """Whether, beside its tenants' rows, it has some with a null tenant, which all tenants share."""
    other_links: tuple[tuple[str, ...], ...] = ()
    """Columns that are said to hold the key of a row of the same tenant. Unlike a sign, that must be checked."""

    @property
    def tenant_columns(self) -> tuple[str, ...]:
        if self.tenancy is Tenancy.SHARED:
            return ()
        return tuple(dict.fromkeys((TENANT_ID, self.tenant_column or TENANT_ID)))

    @property
    def is_divided(self) -> bool:
        """Whether each of its rows is one tenant's."""
        return self.tenancy is not Tenancy.SHARED and not self.has_shared_rows

    @property
    def unique_key(self) -> tuple[str, ...]:
        return () if self.may_hold_equal_rows else self.key

    def is_in_a_tree(self, column: str) -> bool:
        """Whether its values are in some B-tree anyway, and so are short enough for one."""
        return column in (*self.key, *self.link, *self.tenant_columns)

    def is_identifier(self, column: str) -> bool:
        """Whether it is of a key, a link or the tenant."""
        return column in (*self.unique_key, *self.link, *self.tenant_columns)

    def is_never_null(self, column: str) -> bool:
        route = () if self.has_shared_rows else (*self.link, *self.tenant_columns)
        routed = (*self.key, *route) if self.tenancy is Tenancy.ROUTED else ()
        return column in routed or column in self.not_null

    def tenant_signs(self) -> list[tuple[str | None, tuple[str, ...]]]:
        """The columns whose values belong to one tenant, each with the table whose key they hold, or None if they hold
        the tenant itself. Two rows that agree on the same kind of sign share a tenant.
        """
        signs: list[tuple[str | None, tuple[str, ...]]] = [(None, (name,)) for name in self.tenant_columns]
        if self.tenancy is not Tenancy.ROUTED:
            return signs
        signs.append((self.name, self.key))
        if self.parent:
            linked = dict(zip(self.parent.key, self.link, strict=True))
            for kind, names in self.parent.tenant_signs():
                # A row with a null in the rest of its link is shared, whatever this part holds.
                is_enough = not self.has_shared_rows or len(names) == len(linked)
                if linked.keys() >= set(names) and is_enough:
                    signs.append((kind, tuple(linked[name] for name in names)))
        return signs


def widest_type(spelling: str) -> str:
    """The type that holds every value of this type's family. Within a family, equality is exact and transitive."""
    bare, collate, collation = re.sub(r"\s*\([\d, ]*\)", "", spelling).partition(" collate ")
    return _WIDEST.get(bare, bare) + collate + collation


def is_text(kind: str | None) -> bool:
    """Whether the type is a string, or an array of strings."""
    element = widest_type((kind or "").partition(" collate ")[0].removesuffix("[]"))
    return element in ("bpchar", "citext", "text")


def lacks_equality(kind: str | None) -> bool:
    """Whether PostgreSQL cannot group or sort values of the type. The `=` of two boxes only compares their areas."""
    return (kind or "").removesuffix("[]") in _WITHOUT_EQUALITY


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
