"""What has become of a table or a column whose name the source no longer has.

Only its number, in this very database, can tell a rename from a drop. Without that, the user must say.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.source.catalog import SourceTable
from kdscdc.source.sightings import Numbered, Numbering

Numbers = Mapping[str, Numbered]
"""The numbers that the declared tables once had in this database."""


@dataclass
class Successors:
    now: Numbering
    earlier: Sequence[Numbers]
    answers: Mapping[str, str | None]
    """What the user says of a TABLE or a TABLE.COLUMN: its new name, or None if it was dropped."""
    _doubts: dict[str, list[str]] = field(default_factory=dict)
    _answered: set[str] = field(default_factory=set)

    def of_table(self, table: Table, undeclared: Sequence[SourceTable]) -> SourceTable | None:
        """The table's successor among those that are not declared. None if it was dropped."""
        by_name = {each.name: each for each in undeclared} | {f"{each.schema}.{each.name}": each for each in undeclared}
        if table.name in self.answers:
            return by_name.get(self._answer(table.name, by_name) or "")
        for numbers in self.earlier:
            # A dump that is restored into the same database leaves no oid as it was.
            if table.name in numbers and any(each.oid in self.now.tables for each in numbers.values()):
                return next((each for each in undeclared if each.oid == numbers[table.name].oid), None)
        self._doubt(table.name, [f"{each.schema}.{each.name}" for each in undeclared])
        return None

    def of_column(
        self, table: Table, names: Sequence[str], found: SourceTable, undeclared: Sequence[str]
    ) -> str | None:
        """The present name of the column that has had these names, the newest first. None if it was dropped."""
        if (label := f"{table.name}.{names[0]}") in self.answers:
            return self._answer(label, [*undeclared, *(name for name in names if name in found.columns)])
        if (name := self._by_number(names, found)) is not None:
            return name if name in (*undeclared, *names) else None
        if not (former := next((name for name in names if name in found.columns), None)):
            self._doubt(label, undeclared)
        return former

    def renamed(self, name: str, found: SourceTable) -> str | None:
        """The column's present name, where its number tells that."""
        return self._by_number([name], found) or None

    def earlier_name(self, name: str, found: SourceTable) -> str:
        """The name that the column had, if another column had its present one. It is empty for one that is new."""
        for earlier in (each for numbers in self.earlier for each in numbers.values() if each.oid == found.oid):
            if name in earlier.columns:
                names = {number: old for old, number in earlier.columns.items()}
                return names.get(self.now.tables[found.oid].columns[name], "")
        return name

    def raise_if_in_doubt(self) -> None:
        if unused := sorted(self.answers.keys() - self._answered):
            raise KdscdcError(
                f"{unused[0]} is no declared table or column that the source has lost, so nothing was changed. "
                "Give TABLE or TABLE.COLUMN, as the pipeline's file has it."
            )
        if self._doubts:
            lines = (
                f"  {gone} is gone, and may now be {' or '.join(others[:5])}{' or another' if others[5:] else ''}: "
                f"give --renamed {gone}={others[0] if len(others) == 1 else 'NAME'} or --dropped {gone}"
                for gone, others in self._doubts.items()
            )
            raise KdscdcError(
                "Nothing was changed. No earlier numbers are known of this database, as in another environment or "
                "after a restore, so a rename cannot be told from a drop:\n" + "\n".join(lines)
            )

    def _by_number(self, names: Sequence[str], found: SourceTable) -> str | None:
        """The column's present name. It is empty for one that was dropped, and None if no number is known."""
        present = {number: name for name, number in self.now.tables[found.oid].columns.items()}
        for earlier in (each for numbers in self.earlier for each in numbers.values() if each.oid == found.oid):
            if name := next((name for name in names if name in earlier.columns), None):
                return name if name in found.columns else present.get(earlier.columns[name], "")
        return None

    def _answer(self, label: str, possible: Collection[str]) -> str | None:
        self._answered.add(label)
        if (new := self.answers[label]) is not None and new not in possible:
            raise KdscdcError(f"{label} cannot have become {new}: the source has nothing undeclared of that name.")
        return new

    def _doubt(self, label: str, candidates: Sequence[str]) -> None:
        if candidates:
            self._doubts[label] = list(candidates)
