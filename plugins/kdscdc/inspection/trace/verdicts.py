"""Whether a row is in one target, why not, and what mends that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from kdscdc.changes.changed_keys import Change
from kdscdc.changes.sets import pending_changes_of
from kdscdc.curation.refreshing.drift import pending_scopes, unfinished_work
from kdscdc.curation.store.tampering import failure_of
from kdscdc.curation.writing.journal import last_error
from kdscdc.curation.writing.set_aside import SetAside, keeps_last_good_rows, shown
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.inspection.commands import command
from kdscdc.inspection.health.problem import listed
from kdscdc.inspection.health.targets import backlog_remedy, set_aside_remedy
from kdscdc.inspection.trace.effects import Effect, Experiment, Kind, ScopeValue, TargetRow
from kdscdc.inspection.trace.rejections import rejection
from kdscdc.inspection.trace.trails import copies_in
from kdscdc.lineage.parsing.row_filters import filters_row_by_row


class Verdict(StrEnum):
    present = "present"
    filtered = "filtered"
    no_effect = "no_effect"
    waiting = "waiting"
    set_aside = "set_aside"
    missing = "missing"
    different = "different"
    extra = "extra"
    rejected = "rejected"
    """The table has it, and the target's destination does not."""
    held_up = "held_up"
    """By what is amiss in a target that this one reads, or by a hidden parent."""
    unresolved = "unresolved"
    hidden = "hidden"
    deleted = "deleted"
    erased = "erased"
    unknown = "unknown"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    why: str
    remedy: str | None = None
    rows: list[TargetRow] = field(default_factory=list)
    """The stored rows that the row shapes."""
    is_whole: bool = True
    """Whether those are all that it shapes."""


def verify_remedy(target: Target) -> str:
    return f"{command('verify', target=target.name, pipeline=target.pipeline)} compares the whole target."


@dataclass(frozen=True)
class Judge:
    experiment: Experiment
    key: tuple[str, ...]
    """The traced row's."""

    def finding(self, unread: Judgement) -> Judgement:
        """The row's judgement in this target. `unread` says why, if the SELECT gets nothing of the row."""
        if not self.experiment.is_read():
            return self._of_unread_row(unread)
        effect = self.experiment.effect(self._own_changes)
        found = self._fault(effect) or self._presence(effect)
        return Judgement(found.verdict, found.why, found.remedy, effect.of(Kind.held, Kind.different), not effect.doubt)

    def _of_unread_row(self, unread: Judgement) -> Judgement:
        if (stored := self._stored_copies) is not None:
            return self._extra(stored) if stored else unread
        if self._own_changes:
            return self._waiting("Its change has yet to be applied")
        why = f"{unread.why} trace did not check that the target's other rows, such as totals, leave it out."
        return Judgement(unread.verdict, why, verify_remedy(self._target))

    def _fault(self, effect: Effect) -> Judgement | None:
        for scope, error in effect.failures.items():
            if aside := self._set_aside([scope]):
                return aside
            if self._own_changes or self._is_pending([scope]):
                return self._waiting(f"Its change has yet to be applied, and the SELECT will fail with {error}")
            why = f"The SELECT fails with {error} for {self._named(scope)}, which is not set aside yet."
            return Judgement(Verdict.unknown, why, set_aside_remedy(self._target))
        if rows := effect.of(Kind.missing):
            return self._wrong(
                Verdict.missing, rows, f"The SELECT gives {self._keys(rows)} from it, which the table lacks"
            )
        if rows := effect.of(Kind.different):
            return self._wrong(
                Verdict.different, rows, f"It shapes {self._keys(rows)}, where the table differs from the SELECT"
            )
        if not effect.doubt and (rows := [r for r in self._stored_copies or () if r.key not in effect.rows[Kind.held]]):
            return self._extra(rows)
        if effect.of(Kind.astray) and self._own_changes and not effect.of(Kind.held):
            return self._waiting("Its change has yet to be applied")
        return None

    def _presence(self, effect: Effect) -> Judgement:
        if rows := effect.of(Kind.held):
            connection, database = self.experiment.table.connection, self.experiment.source_database
            if refusal := rejection(connection, self._target, database, [row.key for row in rows]):
                remedy = f"Mend the row at the source, or have {self._target.file.name} change that value."
                return Judgement(Verdict.rejected, f"It shapes {self._keys(rows)} of the table. {refusal}", remedy)
            doubt = f" It may shape more: {effect.doubt}." if effect.doubt else ""
            return Judgement(Verdict.present, f"It shapes {self._keys(rows)}.{doubt}")
        if effect.doubt:
            return Judgement(Verdict.unknown, f"trace cannot tell: {effect.doubt}.", verify_remedy(self._target))
        found = self._absence(effect)
        if (rows := effect.of(Kind.astray)) and (self._stored_copies is None or effect.of(Kind.kept_out)):
            amiss = self._wrong(Verdict.different, rows, f"Stored rows that it could affect differ: {self._keys(rows)}")
            return Judgement(Verdict.unknown, f"{found.why} {amiss.why}", amiss.remedy)
        return found

    def _absence(self, effect: Effect) -> Judgement:
        left_out = "The SELECT leaves it out, by a condition or by a join that finds no row."
        if rows := effect.of(Kind.kept_out):
            return Judgement(
                Verdict.filtered, f"The SELECT gives no row from it, and because of it drops {self._keys(rows)}."
            )
        if not effect.reached or copies_in(self._target, self.experiment.trails):
            return Judgement(Verdict.filtered, left_out)
        alone, same = self.experiment.effect_alone(effect.reached), "The SELECT gives the same rows without it."
        if alone.of(Kind.held, Kind.missing, Kind.different, Kind.kept_out):
            return Judgement(Verdict.no_effect, f"{same} On its own it would count, but other rows settle the result.")
        is_plain = len(self.experiment.trails) == 1 and filters_row_by_row(self._target.select.text)
        if is_plain and not (alone.of(Kind.given) or alone.failures):
            return Judgement(Verdict.filtered, left_out)
        why = f"{same} trace cannot tell whether a condition leaves it out, or it adds nothing."
        return Judgement(Verdict.no_effect, why)

    def _extra(self, rows: list[TargetRow]) -> Judgement:
        return self._wrong(
            Verdict.extra, rows, f"The table still has {self._keys(rows)}, which the SELECT does not give"
        )

    def _wrong(self, verdict: Verdict, rows: list[TargetRow], fact: str) -> Judgement:
        """Judge rows that are not as the SELECT gives them. They are wrong only if nothing is on its way to them."""
        target = self._target
        scopes = [row.scopes(target) for row in rows]
        if self._own_changes or all(self._is_pending(each) for each in scopes):
            return self._waiting(f"{fact}. A change is pending")
        if aside := self._set_aside(scope for each in scopes for scope in each):
            return aside
        if unfinished := unfinished_work(self.experiment.table):
            return self._waiting(f"{fact}. {unfinished}")
        tenants = {row.tenant for row in rows} if target.divides_by_tenant else set()
        tenant = (tenants.pop() or None) if len(tenants) == 1 else None
        refresh = command("refresh", target=target.name, tenant=tenant, pipeline=target.pipeline)
        return Judgement(verdict, f"{fact}. No pending change explains that.", f"Run {refresh}.")

    def _waiting(self, fact: str) -> Judgement:
        table = self.experiment.table
        error = last_error(table.connection, table.target)
        why = f"{fact}. The last attempt failed: {error}" if error else f"{fact}."
        return Judgement(Verdict.waiting, why, backlog_remedy(table.warehouse.pipeline))

    def _set_aside(self, scopes: Iterable[ScopeValue]) -> Judgement | None:
        listing = SetAside(self.experiment.table.connection, self._target, self.experiment.source_database)
        scopes = list(dict.fromkeys(scopes))
        causes = {columns: listing.causes(columns) for columns in {columns for columns, _ in scopes}}
        for columns, values in (each for each in scopes if each[1] in causes[each[0]]):
            cause = causes[columns][values]
            kept = " It keeps its last good rows." if keeps_last_good_rows(columns) else ""
            why = f"T{failure_of(cause, 'the SELECT')[1:]} for {self._named((columns, values))}.{kept}"
            return Judgement(Verdict.set_aside, why, set_aside_remedy(self._target, cause))
        return None

    def _is_pending(self, scopes: Iterable[ScopeValue]) -> bool:
        return not self._pending_scopes.isdisjoint(map(hash, scopes))

    @property
    def _target(self) -> Target:
        return self.experiment.table.target

    @cached_property
    def _pending_scopes(self) -> set[int]:
        return pending_scopes(self.experiment.table, self.experiment.source_database)

    @cached_property
    def _own_changes(self) -> list[Change]:
        """The row's own changes that are pending, and touch a column which the SELECT reads."""
        connection, read, found = self.experiment.table.connection, self._target.columns_read, []
        for trail in (trail for trail in self.experiment.trails if isinstance(trail.input, Input)):
            key, input_ = dict(zip(trail.copies, self.key, strict=True)), trail.input.name
            found += [
                change
                for change in pending_changes_of(connection, self._target, input_, key)
                if change.source_database == trail.source_database
                and (change.changed_columns is None or not set(change.changed_columns).isdisjoint(read[input_]))
            ]
        return found

    @cached_property
    def _stored_copies(self) -> list[TargetRow] | None:
        """The stored rows that hold the row's key. None if the target's own key does not start with it."""
        columns = copies_in(self._target, self.experiment.trails)
        leads_the_key = not set(self._target.key[:1]).isdisjoint(columns)
        return self.experiment.stored_with(columns, self.key) if leads_the_key else None

    def _keys(self, rows: Sequence[TargetRow]) -> str:
        keys = sorted(shown(self._target.masked(self._target.naming_columns, row.key)) for row in rows)
        return f"row{'s' * (len(rows) > 1)} {listed(keys, len(rows))}"

    def _named(self, scope: ScopeValue) -> str:
        columns, values = scope
        return f"{','.join(columns)} {shown(self._target.masked(columns, values))}" if columns else "the whole target"
