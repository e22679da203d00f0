"""What a check of the source reports."""

from collections.abc import Collection
from dataclasses import dataclass

from psycopg import sql

RELOAD = "Then run `kdscdc db upgrade --source URL`, which also reads the rows that came before."
MEND_ROWS = "Then `kdscdc snapshot --source URL` mends the rows."
DEBEZIUM_PUBLICATION = "dbz_publication"
DEBEZIUM_SLOT = "debezium"


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong at the source. It holds names, and never a row's content."""

    subject: str
    """A table, a column, the publication or the slot."""
    problem: str
    remedy: str
    """The statement or the setting that mends it."""
    is_error: bool = True
    """Whether it makes rows wrong, or the application's writes fail. If neither, it is a warning."""

    def __str__(self) -> str:
        return f"{self.subject}: {self.problem} {self.remedy}"


def quoted(name: str) -> str:
    """A quoted name, for a statement that a user runs."""
    return sql.Identifier(name).as_string()


def chosen_name(declared: str | None, existing: Collection[str], default: str) -> str:
    """The pipeline's publication or slot: the declared one, or else the only one, or else Debezium's default."""
    return declared or (next(iter(existing)) if len(existing) == 1 else default)


def at_source(*statements: str, then: str = "") -> str:
    return f"At the source: {' '.join(statements)} {then}".strip()
