{# Gives logged events the id that they have in their new epoch, so that their replay adds no second copy. #}
{% from 'db/sql/macros.sql' import numbered_columns %}
{% from 'curation/sql/record.sql' import record %}
{% set log = 'staging.' ~ carried.input.stored_in | name %}
with renumbered as (
    select h.ctid as _row, h.*, overlay(h._event_id placing lpad(to_hex((
        select count(*) from unnest(%(epochs)s::timestamptz[]) as epoch (since) where epoch.since <= h._changed_at
    )), 2, '0') from 2) as _new_id
    from {{ log }} as h
    where h.source_database = %(source_database)s and h._changed_at >= %(since)s and substr(h._event_id, 2, 1) <> '-'
),

updated as (
    update {{ log }} as h set _event_id = r._new_id
    from renumbered as r
    where h.ctid = r._row and r._new_id <> r._event_id
    returning {{ carried.stored | names('h') }}
),

images (side, changed_columns, {{ numbered_columns(carried.names) }}) as (
    select 'before', null::text[], {{ carried.stored | names }} from renumbered where _new_id <> _event_id
    union all
    select 'before', null::text[], * from updated
)
{{ record('images', carried.input.name, carried.names) }}
