"""The pipeline's publication and the tables' replica identities: what the stream lacks, and which writes fail."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.source.catalog import Catalog, SourceColumn, SourceTable
from kdscdc.source.catalog_types import null_when_unchanged
from kdscdc.source.checking.check_columns import columns_at_source
from kdscdc.source.checking.check_replication import SLOT_READS_ON, slot_renewal
from kdscdc.source.checking.findings import DEBEZIUM_PUBLICATION, MEND_ROWS, Finding, at_source, chosen_name, quoted
from kdscdc.source.drafting.draft_tables import SIGNAL_TABLE
from kdscdc.source.plans import (
    LOCK_TIMEOUT,
    NO_NEED,
    ON_UPGRADE,
    Need,
    Planner,
    PublishingPlan,
    breaks_on_upgrade,
    publication_options,
)
from kdscdc.source.publications import OPERATIONS, ReplicaIdentity, SourcePublication, Terms, read_publications

_MOVED_OUT_BYTES = 1000


@dataclass(frozen=True)
class _Streamed:
    """A declared table at the source."""

    table: SourceTable
    need: Need
    large: list[str]
    """The columns for which it needs old rows."""


def check_publication(catalog: Catalog, pipeline: Pipeline, declared: Mapping[SourceTable, Table]) -> Iterator[Finding]:
    publications = read_publications(catalog)
    name = chosen_name(pipeline.file.publication, publications, DEBEZIUM_PUBLICATION)
    existing = publications.pop(name, None)
    own = existing or SourcePublication(name, sends_generated=catalog.checks_generated_columns)
    streamed = [_streamed(catalog, pipeline, table, found) for found, table in declared.items()]
    check = _PublicationCheck(pipeline, Planner(catalog, own, publications.values()), streamed, exists=bool(existing))
    yield from check.findings()


def need_of(catalog: Catalog, pipeline: Pipeline, table: Table, found: SourceTable) -> Need:
    """What the stream must carry of a declared table."""
    return _streamed(catalog, pipeline, table, found).need


def _streamed(catalog: Catalog, pipeline: Pipeline, table: Table, found: SourceTable) -> _Streamed:
    def can_be_large(column: SourceColumn) -> bool:
        # Only a number of thousands of digits is large, so its rows must show one.
        is_number = column.base == "numeric" and not column.dimensions
        is_large = f"pg_column_size({column.in_sql}) > {_MOVED_OUT_BYTES}"
        return not is_number or catalog.has_row(found, is_large, column.in_sql)

    columns = {name: each for name, each in columns_at_source(table, found).items() if not each.is_generated}
    # Only Debezium sends null for a large value that an update left alone.
    nulled = [] if pipeline.file.slot_queue else [c for c in columns.values() if null_when_unchanged(c, pipeline.modes)]
    large = [each.in_sql for each in nulled if can_be_large(each)]
    key = frozenset(columns[name].name for name in table.key if name in columns)
    need = Need(key, frozenset(each.name for each in columns.values()), bool(large), table.is_bag)
    return _Streamed(found, need, large)


class _PublicationCheck:
    """The check of one publication. Each remedy is safe by itself, so they can be followed in any order."""

    def __init__(self, pipeline: Pipeline, planner: Planner, streamed: list[_Streamed], exists: bool) -> None:
        self._planner, self._catalog, self._own = planner, planner.catalog, planner.own
        self._pipeline, self._streamed, self._exists = pipeline, streamed, exists
        self._subject, self._alter = f"Publication {self._own.name}", f"alter publication {quoted(self._own.name)}"

    def findings(self) -> Iterator[Finding]:
        for each in self._streamed:
            yield from self._check_declared(each)
        if not self._exists:
            # A slot reads each write with the catalog of its time, so it never passes one that had no publication.
            remedy = slot_renewal(self._catalog, self._pipeline, "begin;", LOCK_TIMEOUT, *self._creation(), "commit;")
            yield Finding(self._subject, "It does not exist.", f"{remedy} Or name yours in `publication`.")
            return
        declared = {each.table for each in self._streamed}
        for table in self._catalog.tables:
            if not table.partition_of and table not in declared:
                yield from self._check_undeclared(table)
        yield from self._check_options()

    def _check_declared(self, streamed: _Streamed) -> Iterator[Finding]:
        table = streamed.table
        if table.partition_of and self._own.via_root and any(map(self._own.terms_for, table.ancestors)):
            problem = f"It is a partition, and its changes are published as those of {table.partition_of}."
            yield Finding(str(table), problem, f"Declare {table.partition_of} instead.")
            return
        lacks = list(self._what_the_stream_lacks(streamed))
        if problems := [*self._failing_writes(table, self._planner.others), *lacks]:
            yield Finding(str(table), " ".join(problems), self._mending(streamed, MEND_ROWS if lacks else ""))
        elif any(breaks_on_upgrade(self._catalog, each, ReplicaIdentity.of(each)) for each in table.family):
            yield Finding(str(table), ON_UPGRADE, "Make that a step of the upgrade.", is_error=False)

    def _check_undeclared(self, table: SourceTable) -> Iterator[Finding]:
        """A finding if an undeclared table of the publication refuses the application's writes."""
        if not (problems := list(self._failing_writes(table))):
            return
        plan = self._planner.plan_under(table, NO_NEED, self._own.members.get(table, Terms()))
        if isinstance(plan, PublishingPlan):
            remedy = _in_one_transaction([*self._sending_generated(plan), *plan.identity_statements])
        else:
            remedy = self._withdrawal(table)
        yield Finding(str(table), problems[0], remedy)

    def _failing_writes(self, table: SourceTable, others: Collection[SourcePublication] = ()) -> Iterator[str]:
        """Why writes fail, in at most one sentence. Of `others` only the present counts: our advice may be why."""
        refusals = list(self._own.refusals(self._catalog, table))
        refusals += [each for other in others for each in other.refusals(self._catalog, table) if each[0].kind != "p"]
        for each, why in sorted(refusals, key=lambda refusal: refusal[0].kind == "p")[:1]:
            if each.kind == "p":
                yield f"A new partition will refuse the application's UPDATE and DELETE, because {why}."
            else:
                subject = "It" if each is table else f"Its partition {each}"
                yield f"{subject} refuses the application's UPDATE and DELETE, because {why}."

    def _what_the_stream_lacks(self, streamed: _Streamed) -> Iterator[str]:
        table, need = streamed.table, streamed.need
        terms = self._own.terms_for(table)
        if self._exists and not terms:
            yield f"It is not in publication {self._own.name}, so its changes never come."
        elif terms and not need.is_sent_under(terms):
            yield f"Publication {self._own.name} leaves out some of its rows or declared columns."
        identities = [ReplicaIdentity.of(each) for each in table.family]
        if not all(need.key <= each.columns for each in identities):
            key = _listed(table, need.key)
            yield f"Its replica identity lacks the key ({key}), so deletes are lost, or remove the wrong row."
        if need.is_bag and not all(each.is_full for each in identities):
            yield "It has no key, and its replica identity is not FULL, so no update or delete says which row has gone."
        if need.old_rows and not all(each.is_full for each in identities):
            yield f"When an update leaves a large value of {' or '.join(streamed.large)} alone, the stream sends null."

    def _best_plan(self, streamed: _Streamed) -> tuple[PublishingPlan | None, str]:
        """The plan, and what the pipeline must give up for it."""
        table = streamed.table
        if isinstance(plan := self._planner.plan(table, streamed.need), PublishingPlan):
            return plan, ""
        if isinstance(lesser := self._planner.plan(table, replace(streamed.need, old_rows=False)), PublishingPlan):
            return lesser, f"Remove {' and '.join(streamed.large)} from its declared columns: for those {plan}."
        return None, f"Remove it from the pipeline: {lesser}."

    def _mending(self, streamed: _Streamed, then: str) -> str:
        table = streamed.table
        plan, loss = self._best_plan(streamed)
        if not plan:
            return f"{loss} {self._withdrawal(table)}".strip()
        present, statements = self._own.terms_for(table), self._sending_generated(plan)
        adding = f"{self._alter} add table {_member(table, plan.terms)};"
        if present and present != plan.terms:
            statements += [f"{self._alter} drop table only {table};", adding]
            if present.columns and not plan.terms.columns and (hidden := table.columns.keys() - present.columns):
                then = f"It then also sends {_listed(table, hidden)}. First put any secret in excluded_columns. {then}"
        statements += plan.identity_statements
        if self._exists and not present:
            statements.append(adding)
            if not self._pipeline.file.slot_queue:
                then = f"Add it to the connector's table.include.list too. {then}"
        return f"{loss} {_in_one_transaction(statements, then)}".strip()

    def _sending_generated(self, plan: PublishingPlan) -> list[str]:
        is_new = plan.sends_generated and not self._own.sends_generated
        return [f"{self._alter} set (publish_generated_columns = stored);"] if is_new else []

    def _withdrawal(self, table: SourceTable) -> str:
        """The remedy that takes a table out of the publication."""
        if any(replace(self._own, members={}).terms_for(each) for each in table.family):
            return self._replacement()
        members = [each for each in table.family if each in self._own.members]
        return _in_one_transaction([f"{self._alter} drop table only {each};" for each in members])

    def _replacement(self) -> str:
        own = f"publication {quoted(self._own.name)}"
        statements = [f"drop {own};", *self._creation(), f"comment on {own} is '{SLOT_READS_ON}';"]
        return f"If nothing else reads the publication, let it name its tables. {_in_one_transaction(statements)}"

    def _creation(self) -> list[str]:
        """A publication of the declared tables that can be published safely, and of Debezium's signal table."""
        own = SourcePublication(self._own.name, sends_generated=self._catalog.checks_generated_columns)
        planner = replace(self._planner, own=replace(own, members=self._own.members))
        needs = {table: NO_NEED for table in self._catalog.tables if table.name == SIGNAL_TABLE}
        needs |= {each.table: replace(each.need, old_rows=False) for each in self._streamed}
        wishes = {each.table: each.need for each in self._streamed}
        plans = {}
        for table, least in needs.items():
            tried = (planner.plan(table, need) for need in (wishes.get(table, least), least))
            if not table.why_not_streamed and (
                plan := next((each for each in tried if isinstance(each, PublishingPlan)), None)
            ):
                plans[table] = plan
        members = ", ".join(_member(table, plan.terms) for table, plan in plans.items())
        tables = f" for table {members}" if members else ""
        return [
            *(statement for plan in plans.values() for statement in plan.identity_statements),
            f"create publication {quoted(own.name)}{tables} with ({publication_options(self._catalog)});",
        ]

    def _check_options(self) -> Iterator[Finding]:
        own = self._own
        problems, options = [], []
        if skipped := [each for each in OPERATIONS if each not in own.operations]:
            problems.append(f"It leaves out each {' and '.join(skipped)}.")
            options.append(f"publish = '{', '.join(OPERATIONS)}'")
        if not own.via_root and (parted := [each.table for each in self._streamed if each.table.kind == "p"]):
            problems.append(f"The changes of {parted[0]} are published under the names of its partitions.")
            options.append("publish_via_partition_root = true")
            own = replace(own, via_root=True)
        if problems:
            mended = replace(own, operations=OPERATIONS)
            roots = (table for table in self._catalog.tables if not table.partition_of)
            if harmed := [str(table) for table in roots if any(mended.refusals(self._catalog, table))]:
                remedy = (
                    f"To change that would make {', '.join(harmed)} refuse the application's UPDATE and DELETE. "
                    + self._replacement()
                )
            else:
                remedy = at_source(f"{self._alter} set ({', '.join(options)});")
            yield Finding(self._subject, " ".join(problems), f"{remedy} {MEND_ROWS}")
        elif own.all_tables or own.schemas:
            problem = "It takes in new tables, and one with no primary key then refuses UPDATE and DELETE."
            yield Finding(self._subject, problem, self._replacement(), is_error=False)


def _member(table: SourceTable, terms: Terms) -> str:
    return f"only {table} ({_listed(table, terms.columns)})" if terms.columns else f"only {table}"


def _listed(table: SourceTable, columns: Collection[str]) -> str:
    return ", ".join(each.in_sql for name, each in table.columns.items() if name in columns)


def _in_one_transaction(statements: list[str], then: str = "") -> str:
    return at_source("begin;", LOCK_TIMEOUT, *statements, "commit;", then=then) if statements else then
