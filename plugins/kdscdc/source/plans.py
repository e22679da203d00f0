"""How a table can be published so that the stream has what it needs, and the application's writes go on.

`init` and `check` take every change of a replica identity, or of a publication's tables, from here. A change is
tried against all the source's publications before it is given.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.publications import OPERATIONS, ReplicaIdentity, SourcePublication, Terms

LOCK_TIMEOUT = "set local lock_timeout = '500ms';"
"""Writers queue behind a statement that waits for its lock. After a second, one might be ended as a deadlock."""


@dataclass(frozen=True)
class Need:
    """What the stream must carry of a table."""

    key: frozenset[str]
    columns: frozenset[str]
    old_rows: bool = False
    """Whether a large value that an update leaves alone would otherwise arrive as null."""
    is_bag: bool = False
    """Whether only its whole content tells which row has gone."""

    def is_met_by(self, identity: ReplicaIdentity) -> bool:
        return identity.is_full or (not (self.old_rows or self.is_bag) and self.key <= identity.columns)

    def is_sent_under(self, terms: Terms) -> bool:
        return not terms.is_filtered and (terms.columns is None or self.columns <= terms.columns)


NO_NEED = Need(frozenset(), frozenset())


@dataclass(frozen=True)
class PublishingPlan:
    """A safe way to publish one table."""

    terms: Terms
    identities: Mapping[SourceTable, ReplicaIdentity]
    """Those that must change, of the table and its partitions."""
    sends_generated: bool

    @property
    def identity_statements(self) -> list[str]:
        return [f"alter table only {table} replica identity {new.clause};" for table, new in self.identities.items()]


@dataclass(frozen=True)
class Planner:
    catalog: Catalog
    own: SourcePublication
    """The pipeline's publication. It need not exist yet."""
    others: Collection[SourcePublication]

    def plan(self, table: SourceTable, need: Need) -> PublishingPlan | str:
        """A plan for a declared table, or why none is safe. A column list is kept where it can be."""
        present = self.own.terms_for(table) or Terms()
        if present.columns is not None:
            listed = Terms(present.columns | need.columns | ReplicaIdentity.default(table).columns)
            if isinstance(plan := self.plan_under(table, need, listed), PublishingPlan):
                return plan
        return self.plan_under(table, need, Terms())

    def plan_under(self, table: SourceTable, need: Need, terms: Terms) -> PublishingPlan | str:
        has_stored = any(each.is_generated and not each.is_virtual for each in table.columns.values())
        sends_generated = self.own.sends_generated or (has_stored and self.catalog.checks_generated_columns)
        members = {each: self.own.members[each] for each in table.family if each in self.own.members} | {table: terms}
        own = replace(self.own, members=members, operations=OPERATIONS, sends_generated=sends_generated)
        # It must be safe before and after the publication's own options are mended.
        publications = [own, replace(own, via_root=True)]
        for each in table.family:
            if each.kind == "p" and (why := self._why_refused(publications, each, ReplicaIdentity.default(each))):
                if not ReplicaIdentity.default(each).columns:
                    why = "it has no primary key that could be their replica identity. Add one that is not deferrable"
                return f"its future partitions would refuse the application's UPDATE and DELETE, because {why}"
        identities = {}
        for each in table.family:
            refusals = {
                identity: self._why_refused([*publications, *self.others], each, identity)
                for identity in self._identities(each)
                if need.is_met_by(identity)
            }
            if not (safe := next((identity for identity, why in refusals.items() if not why), None)):
                why = refusals[ReplicaIdentity.full(each)]
                return (
                    f"it needs REPLICA IDENTITY FULL, and would then refuse the application's UPDATE and DELETE: {why}"
                )
            if safe != ReplicaIdentity.of(each):
                identities[each] = safe
        return PublishingPlan(terms, identities, sends_generated)

    def _identities(self, table: SourceTable) -> Iterator[ReplicaIdentity]:
        """The identities that a table could have, the best first."""
        present, full = ReplicaIdentity.of(table), ReplicaIdentity.full(table)
        keys = [ReplicaIdentity.by(key) for key in table.unique_keys if key.can_be_identity]
        is_refused = self._why_refused([self.own, *self.others], table, present)
        if not is_refused and any(each.terms_for(table) for each in self.others):
            # Another publication's subscribers may rely on the columns that the identity has now.
            keys = [key for key in keys if present.columns <= key.columns]
        yield present
        # From PostgreSQL 18 on, a generated column stands in the way of FULL, even one that is added later.
        if self.catalog.checks_generated_columns or any(each.is_generated for each in table.columns.values()):
            yield from (*keys, full)
        else:
            yield from (full, *keys)

    def _why_refused(
        self, publications: list[SourcePublication], table: SourceTable, identity: ReplicaIdentity
    ) -> str | None:
        return next(filter(None, (each.why_refused(self.catalog, table, identity) for each in publications)), None)


def publication_options(catalog: Catalog) -> str:
    """The options of a new publication."""
    generated = ", publish_generated_columns = stored" if catalog.checks_generated_columns else ""
    return f"publish_via_partition_root = true{generated}"


def breaks_on_upgrade(catalog: Catalog, table: SourceTable, identity: ReplicaIdentity) -> bool:
    """Whether the table takes writes only because the server is older than PostgreSQL 18."""
    return not catalog.checks_generated_columns and any(table.columns[name].is_generated for name in identity.columns)


ON_UPGRADE = (
    "Its replica identity has a generated column. After an upgrade to PostgreSQL 18, it refuses UPDATE and DELETE "
    "until the publication's option publish_generated_columns is set to stored."
)
