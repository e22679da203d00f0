create table cdc.copy_drift (
    target text primary key references cdc.targets (name) on update cascade on delete cascade,
    row_count bigint not null,
    found_at timestamptz not null default clock_timestamp()
);

create table cdc.source_looks (
    pipeline text not null,
    source_database text not null,
    looked_at timestamptz not null default now(),
    absent_tables text[] not null,
    primary key (pipeline, source_database)
);
