"""What `db upgrade` does about newly excluded columns in its own transaction. `purge.py` does the rest after it."""

from dataclasses import dataclass

from kdscdc.curation.editing.edit import rehearsed_edit
from kdscdc.curation.scopes import deferred
from kdscdc.curation.store import registry, steps
from kdscdc.curation.writing import set_aside
from kdscdc.db.editions import editions_of
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import input_names
from kdscdc.declarations.target_files import name_to_read
from kdscdc.errors import KdscdcError
from kdscdc.intake.exclusions import Exclusions, Purge, Stretch, store_exclusions, stored_exclusions
from kdscdc.staging.records import erasures, quarantine
from kdscdc.staging.rules import key_changes
from kdscdc.staging.store.layout import stored_layouts


@dataclass(frozen=True)
class Excluding:
    """One pipeline's newly excluded columns, and what had them before the tables were changed."""

    warehouse: Warehouse
    columns: dict[str, set[str]]
    """By table."""
    targets: list[str]
    """Those that read one, at any remove."""
    keyed_tables: list[str]
    """Those that had one in their key."""

    @classmethod
    def find(cls, warehouse: Warehouse) -> "Excluding":
        columns = stored_exclusions(warehouse).lacking(warehouse)
        layouts = stored_layouts(warehouse)
        keyed = [table for table in columns if table in layouts and not columns[table].isdisjoint(layouts[table].key)]
        return cls(warehouse, columns, _readers(warehouse, columns), keyed)

    @property
    def losses(self) -> list[str]:
        """What needs no `--discard`, by the names that it would take."""
        return [*(f"{table}.{column}" for table, names in self.columns.items() for column in names), *self.targets]

    def record(self) -> None:
        """Store the list for `land`, and what is left to purge, once the tables and targets are changed."""
        warehouse, connection, tables = self.warehouse, self.warehouse.connection, self.warehouse.pipeline.tables
        registered = registry.registered_names(warehouse)
        if stopped := [each for each in self.targets if each in registered and each not in warehouse.pipeline.targets]:
            raise self._refusal(stopped, "Take it out of their SELECTs, mend any other mistake, or remove them.")
        self._rehearse_edits()
        registry.mark_stale(connection, self.targets)
        for target in self.targets:
            set_aside.forget_target(connection, target)
            deferred.forget_target(connection, target)
            steps.drop_steps(connection, target)
        for table in self.keyed_tables:
            quarantine.forget_keys(warehouse, table)
            key_changes.forget_table(warehouse, tables[table])
            erasures.forget_table(warehouse, tables[table])
        stored = stored_exclusions(warehouse)
        declared = {name: sorted(table.excluded_columns) for name, table in tables.items() if table.excluded_columns}
        if declared != stored.columns:
            purge = self._purge(stored.purge) if self.columns else stored.purge
            store_exclusions(warehouse, Exclusions(declared, purge))

    def _rehearse_edits(self) -> None:
        """An edited target has the columns until its edit is applied, so nothing may be in the way of that."""
        editions = editions_of(self.warehouse)
        groups = {tuple(editions.swapped_with(editions.edited[each])) for each in editions.edited.keys() & self.targets}
        for group in groups:
            try:
                with rehearsed_edit(self.warehouse, group[0]):
                    pass
            except KdscdcError as error:
                raise self._refusal([each.name for each in group if each.name in self.targets], str(error)) from None

    def _refusal(self, targets: list[str], cause: str) -> KdscdcError:
        columns = sorted(f"{table}.{column}" for table, names in self.columns.items() for column in names)
        return KdscdcError(
            f"Nothing was changed, since these targets would keep the excluded {', '.join(columns)}: "
            f"{', '.join(targets)}. {cause}"
        )

    def _purge(self, unfinished: Purge | None) -> Purge:
        """The purge to do. An unfinished one starts over. Landing is first, since quarantine copies from it."""
        tables = sorted({*self.columns, *(unfinished.tables if unfinished else ())})
        stretches = [Stretch("landing"), Stretch("quarantine"), Stretch("changed_keys")]
        for table in tables:
            stretches += [Stretch(place, table) for place in ("staging", "history", "ledger", "versions")]
        return Purge(tables, sorted({*self.targets, *(unfinished.targets if unfinished else ())}), stretches)


def _readers(warehouse: Warehouse, columns: dict[str, set[str]]) -> list[str]:
    """The targets whose stored rows were made of one of these columns, at any remove."""
    found = warehouse.execute("select name, reads from cdc.targets where pipeline = %(pipeline)s")
    direct = [
        target
        for target, reads in found
        if any(names & {*reads.get(each, ())} for table, names in columns.items() for each in input_names(table))
    ]
    inputs = [name_to_read(target, warehouse.pipeline.inputs) for target in direct]
    return sorted({*direct, *registry.downstream_of(warehouse, inputs)})
