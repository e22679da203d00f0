{#
    A row is plain if it has no entry yet, and each row on its route was last turned before the read.
    Returns the keys of the others, which must be reworked. `t0` is the row, `t1` its parent's last turn, and so on.
#}
{% set top = 't' ~ (ancestors | length - 1) %}
{% set store = top ~ '.' ~ (ancestors[-1].tenant | name) if table.versions and table.routed else 'true' %}
with loaded as materialized (
    select t0.*, {{ store }} as _store, known._turns is null and {{ store }} is not null as _resolved
    from {{ rows }} as t0
    left join lateral (
        select e._turns from staging.{{ table.ledger_table | name }} as e
        where ({{ table.key | names('e') }}) = ({{ table.key | names('t0') }}) and e.source_database = %(source_database)s
        limit 1
    ) as known on true
{% for parent in ancestors[1:] %}
    left join lateral (
        select e._at, e._state, {{ parent.route_columns | names('e') }} from staging.{{ parent.ledger_table | name }} as e
        where ({{ parent.key | names('e') }}) = ({{ ancestors[loop.index0].link | names('t' ~ loop.index0) }})
            and e._turns and e.source_database = {{ parent.source_database_in_sql }}
        order by e._at desc, e._rank desc
        limit 1
    ) as t{{ loop.index }} on t{{ loop.index }}._at <= %(at)s::bigint and t{{ loop.index }}._state <> 'deleted'
{% endfor %}
),

{% if table.versions %}
added as (
    insert into staging.{{ table.versions_table | name }}
        (source_database, _valid_from, {{ kept | names }}{{ ', _store' if table.routed }})
    select %(source_database)s, %(valid_from)s, {{ kept | names }}{{ ', _store' if table.routed }}
    from loaded
    where _resolved
    returning {{ carried | names }}
),

images (side, changed_columns, {{ numbered(carried) }}) as (select 'new', null::text[], * from added),

recorded as (
    {{ record | indent }}
),

{% endif %}
entered as (
    insert into staging.{{ table.ledger_table | name }}
        (source_database, _state, _position, _arrival, _starts_key, _until, _at, _rank, _turns, {{ kept | names }})
    select
        %(source_database)s, '{{ 'live' if table.versions else 'bare' }}', %(position)s, %(arrival)s, false, %(until)s,
        %(at)s::bigint, 0, true, {{ kept | names }}
    from loaded
)

select {{ table.key | names_as_text }} from loaded where not _resolved
