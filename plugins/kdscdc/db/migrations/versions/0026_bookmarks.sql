create table cdc.bookmarks (
    pipeline text not null,
    search text not null,
    since timestamptz not null,
    whole_at timestamptz not null,
    primary key (pipeline, search)
);

create index on cdc.changed_key_sets (created_at);
