create table cdc.slots (
    pipeline text primary key,
    name text not null,
    database text not null,
    server text not null,
    condition text not null,
    landed_lsn bigint,
    held_bytes bigint,
    limit_bytes bigint,
    seen_at timestamptz not null default now(),
    skipped_at timestamptz
);
