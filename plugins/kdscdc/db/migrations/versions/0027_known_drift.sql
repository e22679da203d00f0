create table cdc.known_drift (
    target text not null references cdc.targets (name) on update cascade on delete cascade,
    source_database text not null,
    tenant text not null,
    row_count bigint not null,
    found_at timestamptz not null default clock_timestamp(),
    primary key (target, source_database, tenant)
);
