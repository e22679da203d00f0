create table cdc.copy_drift (
    target text primary key references cdc.targets (name) on update cascade on delete cascade,
    row_count bigint not null,
    found_at timestamptz not null default clock_timestamp()
);

create table cdc.source_looks (
    pipeline text primary key,
    looked_at timestamptz not null default now()
);
