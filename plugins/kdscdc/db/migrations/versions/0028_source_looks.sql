create table cdc.source_looks (
    pipeline text not null,
    source_database text not null,
    looked_at timestamptz not null default now(),
    primary key (pipeline, source_database)
);

create table cdc.unread_tables (
    pipeline text not null,
    table_name text not null,
    source_database text not null,
    declared_at timestamptz not null default now(),
    is_absent boolean not null default false,
    primary key (pipeline, table_name, source_database)
);
