create table cdc.known_drift (
    target text not null references cdc.targets (name) on update cascade on delete cascade,
    in_copy boolean not null,
    source_database text not null,
    tenant text not null,
    row_count bigint not null,
    found_at timestamptz not null default clock_timestamp(),
    primary key (target, in_copy, source_database, tenant)
);
