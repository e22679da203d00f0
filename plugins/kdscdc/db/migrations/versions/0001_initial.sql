create schema if not exists staging;
create schema if not exists curated;

-- Landing

create table cdc.batches (
    id bigint generated always as identity primary key,
    pipeline text not null,
    queue text not null,
    dag_id text not null,
    run_id text not null,
    landed_at timestamptz not null default now(),
    message_count integer not null,
    byte_count bigint not null,
    staged_at timestamptz,
    newest_source_time timestamptz
);
create index on cdc.batches (run_id);
create index on cdc.batches (pipeline, landed_at);
create index on cdc.batches (pipeline, id) where staged_at is null;

create table cdc.landing (
    batch_id bigint not null,
    ordinal integer not null,
    landed_on date not null,
    body bytea not null
) partition by range (landed_on);
create index on cdc.landing (batch_id);

do $$
begin
    alter table cdc.landing alter column body set compression lz4;
exception when feature_not_supported then
    null;  -- This server was built without lz4, and keeps its slower default.
end
$$;

-- One letter a message, and four bytes of its key's hash. They stand in for an update of every landed row,
-- and for an index on keys.
create table cdc.batch_outcomes (
    batch_id bigint primary key references cdc.batches on delete cascade,
    outcomes text not null,
    key_hashes bytea not null
);
alter table cdc.batch_outcomes alter column key_hashes set storage external;

create table cdc.queue_polls (
    pipeline text not null,
    queue text not null,
    polled_at timestamptz not null,
    error text,
    primary key (pipeline, queue)
);

create table cdc.dropped_days (day date primary key);

-- Here and below, `arrival` is batch_id * 2^24 + ordinal.
create table cdc.quarantine (
    id bigint generated always as identity primary key,
    pipeline text not null,
    arrival bigint not null unique,
    reason text not null,
    detail text not null,
    table_name text,
    source_database text,
    key text[],
    body bytea not null,
    quarantined_at timestamptz not null default now()
);
create index on cdc.quarantine (pipeline, reason, id);
create index on cdc.quarantine (key);

-- Staging

create table cdc.declared_tables (
    pipeline text not null,
    table_name text not null,
    layout jsonb not null,
    primary key (pipeline, table_name)
);

create table cdc.unknown_columns (
    pipeline text not null,
    table_name text not null,
    column_name text not null,
    first_seen_at timestamptz not null default now(),
    primary key (pipeline, table_name, column_name)
);

create table cdc.sources (
    pipeline text not null,
    source_database text not null,
    epochs timestamptz[] not null default '{}',
    high_water bytea,
    restarted_after timestamptz,
    alarmed_at timestamptz,
    primary key (pipeline, source_database)
);

create table cdc.truncate_floors (
    pipeline text not null,
    table_name text not null,
    source_database text not null,
    event_position bytea,
    arrival bigint not null,
    primary key (pipeline, table_name, source_database)
);

-- A delete and a create at one position are a primary key update. Either half may come first.
create table cdc.key_changes (
    token bytea not null,
    staging_table text not null,
    source_database text not null,
    old_key text[],
    new_key text[],
    create_position bytea,
    inherited text[],
    seen_at timestamptz not null default now(),
    primary key (token, staging_table, source_database)
);
create index on cdc.key_changes (old_key) where new_key is not null;

create table cdc.erasures (
    pipeline text not null,
    table_name text not null,
    source_database text not null,
    key text[] not null,
    erased_at timestamptz not null default now(),
    primary key (pipeline, table_name, source_database, key)
);

-- Routing

create table cdc.tenant_mappings (
    id bigint generated always as identity primary key,
    source_type text not null,
    store_guid text not null,
    company_id text not null,
    timezone text not null default 'UTC',
    day_starts_at time not null default '00:00',
    active boolean not null default true,
    updated_at timestamptz not null default now(),
    constraint timezone_is_known check (timestamp '2000-01-01' at time zone timezone is not null)
);
create index on cdc.tenant_mappings (source_type, store_guid);

-- The mappings that staging is routed by. It follows tenant_mappings, in the transaction that routes the rows again.
create table cdc.tenants (
    store text collate "C" not null,
    pipeline text collate "C" not null,
    ambiguous boolean not null,
    company_id text,
    timezone text,
    day_starts_at time,
    primary key (store, pipeline)
);

create table cdc.unresolved (
    key text[] not null,
    table_name text not null,
    source_database text not null,
    pipeline text not null,
    reason text not null,
    store text,
    relation text,
    parent_key text[],
    arrival bigint not null,
    first_seen_at timestamptz not null default now(),
    attempts integer not null default 0,
    next_retry_at timestamptz not null default now() + interval '1 minute',
    exhausted_at timestamptz,
    primary key (key, table_name, source_database, pipeline)
);

create view cdc.unresolved_rows as
select
    u.*,
    case when u.exhausted_at is null then 'tenant_unresolved' else 'quarantined' end as state,
    concat_ws(
        ' ',
        case when u.relation is not null then 'The row names no store of its own.' end,
        case u.reason
            when 'relation_missing'
                then format('cdc.%s has no store for %s.', u.relation, array_to_string(u.parent_key, ','))
            when 'store_unmapped' then format('Store %s has no active mapping.', u.store)
            else format('Store %s has several active mappings.', u.store)
        end,
        case
            when u.exhausted_at is null then 'Retryable.'
            else 'Final: no more retries, but it is promoted if its parent or mapping comes.'
        end
    ) as diagnostic
from cdc.unresolved as u;

create view cdc.quarantined as
select
    q.id,
    q.pipeline,
    q.reason,
    q.detail,
    q.table_name,
    q.source_database,
    q.key,
    q.arrival,
    q.quarantined_at
from cdc.quarantine as q
union all
select
    null as id,
    u.pipeline,
    'retries_exhausted' as reason,
    u.diagnostic as detail,
    u.table_name,
    u.source_database,
    u.key,
    u.arrival,
    u.exhausted_at as quarantined_at
from cdc.unresolved_rows as u
where u.exhausted_at is not null;

create view cdc.records as
select
    b.pipeline,
    b.id as batch_id,
    b.landed_at,
    m.number - 1 as ordinal,
    coalesce(u.state, case m.outcome
        when 'a' then 'applied'
        when 's' then 'superseded'
        when 'i' then 'ignored'
        when 'q' then 'quarantined'
        when 'e' then 'erased'
        else 'landed'
    end) as state
from cdc.batches as b
left join cdc.batch_outcomes as o on b.id = o.batch_id
cross join
    lateral string_to_table(coalesce(o.outcomes, repeat('l', b.message_count)), null)
    with ordinality as m (outcome, number)
left join cdc.unresolved_rows as u on u.arrival = (b.id << 24) + m.number - 1;

-- Curation

create table cdc.targets (
    name text primary key,
    pipeline text not null,
    layout jsonb not null,
    fingerprint text not null,
    -- The columns that its SELECT reads, by table.
    reads jsonb not null,
    -- Set while stored rows may predate the SELECT. A refresh of the whole target clears it.
    stale_since timestamptz
);

create table cdc.changed_key_sets (
    id bigint generated always as identity primary key,
    pipeline text not null,
    dag_id text not null,
    run_id text not null,
    batch_ids bigint[] not null,
    key_count bigint not null default 0,
    created_at timestamptz not null default now()
);
create index on cdc.changed_key_sets (run_id);
create index on cdc.changed_key_sets using gin (batch_ids) with (fastupdate = off);

-- Rows that changed alike, as parallel arrays by table.column. A null changed_columns means the whole row.
create table cdc.changed_keys (
    set_id bigint not null references cdc.changed_key_sets on delete cascade,
    source_database text not null,
    table_name text not null,
    side text not null check (side in ('before', 'after')),
    changed_columns text[],
    key_count integer not null,
    keys json not null
);
alter table cdc.changed_keys alter column keys set storage external;
create index on cdc.changed_keys (set_id);

-- A target applies a set by deleting its row here, in the transaction that writes.
create table cdc.pending_sets (
    target text not null,
    set_id bigint not null,
    primary key (target, set_id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);

create table cdc.curations (
    target text not null,
    finished_at timestamptz not null default clock_timestamp(),
    dag_id text not null,
    run_id text not null,
    keys_in bigint not null default 0,
    inserted bigint not null default 0,
    updated bigint not null default 0,
    deleted bigint not null default 0,
    unchanged bigint not null default 0,
    error text
);
create index on cdc.curations (target, finished_at);

create table cdc.refresh_progress (
    run_id text not null,
    target text not null,
    source_database text not null,
    tenant text not null,
    finished_at timestamptz not null default now(),
    primary key (run_id, target, source_database, tenant)
);

-- Whole seconds from one time to another. PostgreSQL cannot subtract infinite times, so they give null.
create function cdc.seconds_between(since timestamptz, until timestamptz) returns bigint
language sql stable parallel safe
return case
    when isfinite(since) and isfinite(until) then floor(extract(epoch from until) - extract(epoch from since))::bigint
end;

-- Search

create sequence cdc.document_revisions;

create table cdc.publications (
    target text primary key,
    collection text not null,
    revision bigint not null,
    published_at timestamptz not null default now()
);

create table cdc.rejected_documents (
    target text not null,
    id text not null,
    source_database text not null,
    reason text not null,
    rejected_at timestamptz not null default now(),
    primary key (target, id, source_database)
);
