"""The engine's own tables, each with the one module that may write it.

The migrations make these tables. Tests check that they yield exactly this, and that no other module writes.
An `arrival` is a message's place in landing: see `intake/landing.py`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Time,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB
from sqlalchemy.types import UserDefinedType

metadata = MetaData(schema="cdc", naming_convention={"ix": "%(table_name)s_%(column_0_N_name)s_idx"})

_MOMENT = DateTime(timezone=True)
_TEXTS = ARRAY(Text)


def _table(name: str, *parts: Any, owner: str, **options: Any) -> None:
    Table(name, metadata, *parts, info={"owner": owner}, **options)


def _required(name: str, kind: Any = Text, *parts: Any, default: str | None = None, **options: Any) -> Column[Any]:
    return Column(name, kind, *parts, nullable=False, server_default=text(default) if default else None, **options)


def _optional(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind)


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _id() -> Column[Any]:
    return Column("id", BigInteger, Identity(always=True), primary_key=True)


def _stamp(name: str) -> Column[Any]:
    return _required(name, _MOMENT, default="now()")


_table(
    "accepted_losses",
    _key("pipeline"),
    _key("name"),
    _required("up_to", _MOMENT),
    _stamp("accepted_at"),
    owner="db.accepted_losses",
)

# Intake

_table(
    "batches",
    _id(),
    _required("pipeline"),
    _required("queue"),
    _required("dag_id"),
    _required("run_id", index=True),
    _stamp("landed_at"),
    _required("message_count", Integer),
    _required("byte_count", BigInteger),
    _optional("staged_at", _MOMENT),
    _optional("newest_source_time", _MOMENT),
    _optional("oldest_source_time", _MOMENT),
    Index(None, "pipeline", "landed_at"),
    Index(None, "pipeline", "id", postgresql_where=text("staged_at is null")),
    owner="intake.batches",
)
_table(
    "landing",
    _required("batch_id", BigInteger, index=True),
    _required("ordinal", Integer),
    _required("landed_on", Date),
    _required("body", LargeBinary),
    postgresql_partition_by="range (landed_on)",
    owner="intake.landing",
)
_table("exclusions", _key("pipeline"), _required("state", JSONB), owner="intake.exclusions")
_table("dropped_days", _key("day", Date), owner="intake.landing")
_table(
    "queue_polls",
    _key("pipeline"),
    _key("queue"),
    _optional("polled_at", _MOMENT),
    _optional("error"),
    _stamp("declared_at"),
    _optional("drained_at", _MOMENT),
    owner="intake.polls",
)
_table(
    "slots",
    _key("pipeline"),
    _required("name"),
    _required("database"),
    _required("server"),
    _required("condition"),
    _optional("landed_lsn", BigInteger),
    _optional("held_bytes", BigInteger),
    _optional("limit_bytes", BigInteger),
    _stamp("seen_at"),
    _optional("skipped_at", _MOMENT),
    owner="intake.slot_states",
)
_table(
    "queue_offsets",
    _key("pipeline"),
    _key("queue"),
    _key("topic"),
    _key("partition", Integer),
    _required("next_offset", BigInteger),
    owner="intake.offsets",
)
_table(
    "queue_gaps",
    _key("pipeline"),
    _key("queue"),
    _key("topic"),
    _key("partition", Integer),
    _key("cause"),
    _key("expected_offset", BigInteger),
    _required("resumed_offset", BigInteger),
    _stamp("noticed_at"),
    owner="intake.offsets",
)

# Staging

_table(
    "batch_outcomes",
    _required("batch_id", BigInteger, ForeignKey("batches.id", ondelete="cascade"), primary_key=True),
    _required("outcomes"),
    _required("key_hashes", LargeBinary),
    owner="staging.records.outcomes",
)
_table(
    "quarantine",
    _id(),
    _required("pipeline"),
    _required("arrival", BigInteger, unique=True),
    _required("reason"),
    _required("detail"),
    _optional("table_name"),
    _optional("source_database"),
    _optional("key", _TEXTS),
    _required("body", LargeBinary),
    _stamp("quarantined_at"),
    Index(None, "pipeline", "reason", "id"),
    Index(None, "key"),
    owner="staging.records.quarantine",
)
_table(
    "declared_tables", _key("pipeline"), _key("table_name"), _required("layout", JSONB), owner="staging.store.layout"
)
_table(
    "unknown_columns",
    _key("pipeline"),
    _key("table_name"),
    _key("column_name"),
    _stamp("first_seen_at"),
    owner="staging.records.unknown_columns",
)
_table(
    "sources",
    _key("pipeline"),
    _key("source_database"),
    _required("epochs", ARRAY(_MOMENT), default="'{}'"),
    _optional("high_water", LargeBinary),
    _optional("replay_from", _MOMENT),
    _required("epochs_sent", ARRAY(BigInteger), default="'{}'"),
    _optional("connector"),
    _optional("connector_kind"),
    _optional("common_database"),
    _required("origins", JSONB, default="'{}'"),
    _required("servers", JSONB, default="'{}'"),
    owner="staging.records.source_databases",
)
_table(
    "log_restarts",
    _id(),
    _required("pipeline"),
    _required("source_database"),
    _required("sent_after", BigInteger),
    _required("sent_by", BigInteger),
    owner="staging.rules.log_restarts",
)
_table(
    "doubts",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _key("key", _TEXTS),
    _key("cause"),
    _required("log"),
    _required("source_time", BigInteger),
    _required("winner_sent", BigInteger),
    _required("settled_from", BigInteger),
    _stamp("seen_at"),
    owner="staging.rules.doubts",
)
_table(
    "erased_departures",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _key("event_position", LargeBinary),
    _required("likeness", LargeBinary),
    _stamp("seen_at"),
    owner="staging.records.erasures",
)
_table(
    "truncate_floors",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _optional("event_position", LargeBinary),
    _required("arrival", BigInteger),
    owner="staging.rules.truncates",
)
_table(
    "key_changes",
    _key("token", LargeBinary),
    _key("staging_table"),
    _key("source_database"),
    _optional("old_key", _TEXTS),
    _optional("new_key", _TEXTS),
    _optional("create_position", LargeBinary),
    _optional("inherited", _TEXTS),
    _stamp("seen_at"),
    Index(None, "old_key", postgresql_where=text("new_key is not null")),
    owner="staging.rules.key_changes",
)
_table(
    "erasures",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _key("key", _TEXTS),
    _stamp("erased_at"),
    owner="staging.records.erasures",
)
_table(
    "read_floors",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _optional("floor_position", LargeBinary),
    _optional("pending_position", LargeBinary),
    _optional("server"),
    owner="staging.rules.read_floors",
)
_table(
    "tallies",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _key("commit_time", BigInteger),
    _key("lsn", BigInteger),
    _key("repeat", BigInteger),
    _key("step", Integer),
    _required("transaction_id", BigInteger),
    _required("content", Uuid),
    _stamp("staged_at"),
    owner="staging.rules.tallies",
)
_table(
    "bag_reads",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _required("sees_all_before", BigInteger),
    _required("sees_none_after", BigInteger),
    _required("next_transaction", BigInteger),
    _required("open_transactions", ARRAY(BigInteger)),
    owner="staging.rules.tallies",
)
_table(
    "late_keys",
    _id(),
    _required("pipeline"),
    _required("table_name"),
    _required("source_database"),
    _required("key", _TEXTS),
    owner="staging.rules.read_floors",
)
_table(
    "proofs",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _required("compared_at", _MOMENT),
    _optional("proved_at", _MOMENT),
    _required("differing", BigInteger),
    _required("examples", _TEXTS),
    _optional("repair_due", _MOMENT),
    owner="staging.evidence.proofs",
)
_table(
    "watched_tables",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _required("facts", JSONB),
    _required("changes", _TEXTS),
    _required("found_at", _MOMENT),
    _required("written_at", _MOMENT),
    owner="staging.evidence.watched_tables",
)
_table(
    "source_findings",
    _key("pipeline"),
    _key("source_database"),
    _required("subject"),
    _required("problem"),
    _stamp("found_at"),
    _key("digest", BigInteger),
    owner="staging.evidence.source_findings",
)
_table("failed_looks", _key("pipeline"), _required("cause"), _stamp("since"), owner="staging.evidence.source_findings")
_table(
    "source_looks",
    _key("pipeline"),
    _key("source_database"),
    _stamp("looked_at"),
    owner="staging.evidence.watched_tables",
)
_table(
    "unread_tables",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _stamp("declared_at"),
    _required("is_absent", Boolean, default="false"),
    owner="staging.evidence.unread_tables",
)
_table(
    "full_snapshots",
    _key("pipeline"),
    _key("table_name"),
    _key("source_database"),
    _required("snapshot"),
    _required("event_position", LargeBinary),
    _stamp("seen_at"),
    _required("revision", BigInteger, default="1"),
    _required("judged_revision", BigInteger, default="0"),
    owner="staging.evidence.full_snapshots",
)
_table("snapshot_ends", _key("pipeline"), _key("snapshot"), _stamp("seen_at"), owner="staging.evidence.full_snapshots")
_table(
    "unconfirmed_rows",
    _id(),
    _required("pipeline"),
    _required("table_name"),
    _required("source_database"),
    _required("key", _TEXTS),
    _required("row_position", LargeBinary),
    _required("snapshot_position", LargeBinary),
    _stamp("found_at"),
    Index(None, "pipeline", "table_name", "id"),
    owner="staging.evidence.unconfirmed",
)

# Routing

_table(
    "tenant_mappings",
    _id(),
    _required("source_type"),
    _required("store_guid"),
    _required("company_id"),
    _required("timezone", default="'UTC'"),
    _required("day_starts_at", Time, default="'00:00'"),
    _required("active", Boolean, default="true"),
    _stamp("updated_at"),
    CheckConstraint("timestamp '2000-01-01' at time zone timezone is not null", name="timezone_is_known"),
    Index(None, "source_type", "store_guid"),
    owner="routing.mappings",
)
_table(
    "tenants",
    _key("store", Text(collation="C")),
    _key("pipeline", Text(collation="C")),
    _required("ambiguous", Boolean),
    _optional("company_id"),
    _optional("timezone"),
    _optional("day_starts_at", Time),
    Index(None, "store", postgresql_using="hash"),
    owner="routing.tenants",
)
_table(
    "sweeps",
    _key("pipeline"),
    _id(),
    _required("source_database"),
    _required("input"),
    _required("finds"),
    _required("among", JSON),
    _optional("after_key", _TEXTS),
    _optional("log"),
    _optional("event_position", LargeBinary),
    _optional("arrival", BigInteger),
    _stamp("started_at"),
    owner="routing.sweeps",
)
_table(
    "unresolved",
    _key("key", _TEXTS),
    _key("table_name"),
    _key("source_database"),
    _key("pipeline"),
    _required("reason"),
    _optional("store"),
    _optional("relation"),
    _optional("parent_key", _TEXTS),
    _required("arrival", BigInteger),
    _stamp("first_seen_at"),
    _required("attempts", Integer, default="0"),
    _required("next_retry_at", _MOMENT, default="now() + interval '1 minute'"),
    _optional("exhausted_at", _MOMENT),
    owner="routing.unresolved",
)

# Changed keys

_table(
    "changed_key_sets",
    _id(),
    _required("pipeline"),
    _required("dag_id"),
    _required("run_id", index=True),
    _required("batch_ids", ARRAY(BigInteger)),
    _required("key_count", BigInteger, default="0"),
    _stamp("created_at"),
    Index(None, "created_at"),
    Index(None, "batch_ids", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
    owner="changes.sets",
)
_table(
    "changed_keys",
    _required("set_id", BigInteger, ForeignKey("changed_key_sets.id", ondelete="cascade"), index=True),
    _required("source_database"),
    _required("table_name"),
    _required("side"),
    _optional("changed_columns", _TEXTS),
    _required("key_count", Integer),
    _required("keys", JSON),
    _required("are_new", Boolean, default="false"),
    CheckConstraint("side in ('before', 'after')", name="changed_keys_side_check"),
    owner="changes.sets",
)
_table("pending_sets", _key("target"), _key("set_id", BigInteger), owner="changes.sets")
_table(
    "bookmarks",
    _key("pipeline"),
    _key("search"),
    _required("since", _MOMENT),
    _required("whole_at", _MOMENT),
    owner="changes.bookmarks",
)

# Curation

_table(
    "targets",
    _key("name"),
    _required("pipeline"),
    _required("layout", JSONB),
    _required("fingerprint"),
    _required("reads", JSONB),
    _optional("stale_since", _MOMENT),
    _optional("description"),
    _required("on_trial", Boolean, default="false"),
    _required("may_lack_null_scopes", Boolean, default="false"),
    _optional("definition"),
    _optional("started_in", _TEXTS),
    _optional("source"),
    _optional("edited_at", _MOMENT),
    owner="curation.store.registry",
)
_table(
    "known_drift",
    Column("target", Text, ForeignKey("cdc.targets.name", onupdate="cascade", ondelete="cascade"), primary_key=True),
    _key("in_copy", Boolean),
    _key("source_database"),
    _key("tenant"),
    _required("row_count", BigInteger),
    _required("found_at", _MOMENT, default="clock_timestamp()"),
    owner="curation.refreshing.known_drift",
)
_table(
    "clocks",
    Column("target", Text, ForeignKey("cdc.targets.name", onupdate="cascade", ondelete="cascade"), primary_key=True),
    _required("as_of", _MOMENT),
    _required("looked_at", _MOMENT),
    owner="curation.store.clocks",
)
_table(
    "steps",
    Column("target", Text, ForeignKey("cdc.targets.name", onupdate="cascade", ondelete="cascade"), primary_key=True),
    _optional("build", JSONB),
    _optional("stale_since", _MOMENT),
    _optional("failure"),
    _stamp("recorded_at"),
    owner="curation.store.steps",
)
_table(
    "lookups",
    _key("pipeline"),
    _key("name"),
    _required("columns_digest"),
    _required("rows_digest"),
    owner="curation.store.lookups",
)
_table(
    "deferred_scopes",
    _key("target"),
    _id(),
    _required("source_database"),
    _required("scope_columns", _TEXTS),
    _required("repair", Boolean),
    _required("key_count", Integer),
    _required("keys", JSON),
    _stamp("deferred_at"),
    owner="curation.scopes.deferred",
)
_table(
    "set_aside",
    _key("target"),
    _key("source_database"),
    _key("digest"),
    _optional("scope_columns", _TEXTS),
    _required("scope", _TEXTS),
    _required("state"),
    _required("cause"),
    _required("set_aside_at", _MOMENT, default="clock_timestamp()"),
    _required("tried_at", _MOMENT, default="clock_timestamp()"),
    owner="curation.writing.set_aside",
)
_table(
    "curations",
    _required("target"),
    _required("finished_at", _MOMENT, default="clock_timestamp()"),
    _required("dag_id"),
    _required("run_id"),
    *(
        _required(count, BigInteger, default="0")
        for count in ("keys_in", "inserted", "updated", "deleted", "unchanged")
    ),
    _optional("error"),
    _required("unreported", Boolean, default="false"),
    _optional("seconds", Double),
    _required("by_steps", Boolean, default="false"),
    _required("repaired", BigInteger, default="0"),
    _optional("lag_seconds", Double),
    Index(None, "target", "finished_at"),
    Index(None, "target", postgresql_where=text("unreported")),
    owner="curation.writing.journal",
)
_table(
    "refresh_progress",
    _key("run_id"),
    _key("target"),
    _key("source_database"),
    _key("tenant"),
    _stamp("finished_at"),
    owner="curation.refreshing.refresh_progress",
)

# Access


class _Role(UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "regrole"


_table("limited_roles", _key("role", _Role()), owner="access.grants")
_table(
    "access_grants",
    _required("role", _Role(), ForeignKey("limited_roles.role", ondelete="cascade"), primary_key=True),
    _key("pipeline"),
    _key("kind"),
    _key("name"),
    _key("source_database"),
    owner="access.grants",
)

# Publishing

_table(
    "publications",
    _key("target"),
    _required("collection"),
    _required("revision", BigInteger),
    _stamp("published_at"),
    owner="publishing.publications",
)
_table(
    "rejected_documents",
    _key("target"),
    _key("id"),
    _key("source_database"),
    _required("reason"),
    _stamp("rejected_at"),
    owner="publishing.rejections",
)
_table(
    "redshift_progress",
    _key("target"),
    _required("publisher", default="gen_random_uuid()"),
    _optional("shape"),
    _required("revision", BigInteger, default="0"),
    _required("claimed", BigInteger, default="0"),
    _optional("reload_from", BigInteger),
    _optional("reload_after", _TEXTS),
    _optional("reload_began_at", _MOMENT),
    _optional("error"),
    owner="publishing.redshift.progress",
)
_table(
    "redshift_outbox",
    _key("target"),
    _id(),
    _required("source_database"),
    _required("identity", _TEXTS),
    _stamp("queued_at"),
    owner="publishing.redshift.outbox",
)
_table(
    "redshift_set_aside",
    _key("target"),
    _key("row_id"),
    _required("source_database"),
    _required("key", _TEXTS),
    _required("reason"),
    _required("revision", BigInteger),
    _stamp("set_aside_at"),
    owner="publishing.redshift.set_aside",
)
_table(
    "redshift_places",
    _key("target"),
    _key("declared", JSONB),
    _required("pipeline"),
    _required("may_have_files", Boolean),
    owner="publishing.redshift.places",
)
