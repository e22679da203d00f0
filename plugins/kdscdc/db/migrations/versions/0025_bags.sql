create table cdc.tallies (
    pipeline text not null,
    table_name text not null,
    source_database text not null,
    commit_time bigint not null,
    lsn bigint not null,
    repeat bigint not null,
    step integer not null,
    transaction_id bigint not null,
    content uuid not null,
    staged_at timestamptz not null default now(),
    primary key (pipeline, table_name, source_database, commit_time, lsn, repeat, step)
);

create table cdc.bag_reads (
    pipeline text not null,
    table_name text not null,
    source_database text not null,
    sees_all_before bigint not null,
    sees_none_after bigint not null,
    next_transaction bigint not null,
    open_transactions bigint[] not null,
    primary key (pipeline, table_name, source_database)
);
