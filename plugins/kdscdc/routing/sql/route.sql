{#
    Gives some rows of one table their route, and does all that follows from it: staging, the relation,
    the unresolved rows and the changed-key set. Returns the keys whose children must be routed again.

    Block `rows` defines `merged`: each row's new values, and its stored ones as _old_*.
    Block `writes` stores `routed`.
#}
{% from 'db/sql/macros.sql' import key_text %}
{% from 'curation/sql/record.sql' import record %}
{% set parent = table.parent %}
{% set store = 'p.tenant' if parent else 'm.' ~ table.tenant | name if table.tenant else none %}
with {% block rows %}{% endblock %},

routed as materialized (
    select
        m.*,
    {% if not table.routed %}
        true as _resolved
    {% else %}
        {{ store }} as _store,
        {{ 'coalesce(not t.ambiguous, false)' if table.mapped else store ~ ' is not null' }} as _resolved,
        {{ 't.ambiguous' if table.mapped else 'null::boolean' }} as _ambiguous,
        {% if parent %}
        p.business_date
        {% elif not table.business_date %}
        null::date
        {% elif not table.mapped or table.columns[table.business_date].kind == 'date' %}
        m.{{ table.business_date | name }}::date
        {% else %}
        ((m.{{ table.business_date | name }}{{ ' at time zone t.timezone' if table.columns[table.business_date].kind == 'timestamptz' }}) - t.day_starts_at::interval)::date
        {% endif %}
        as _business_date
    {% endif %}
    from merged as m
    {% if parent %}
    left join lateral (
        select r.{{ parent.relation.tenant | name }} as tenant, r._business_date as business_date
        from cdc.{{ parent.relation.name | name }} as r
        where ({{ parent.relation.key | names('r') }}) = ({{ table.link | names('m') }})
            and r.source_database = %(source_database)s
        limit 1
    ) as p on true
    {% endif %}
    {% if table.mapped %}
    left join lateral (
        select * from cdc.tenants where store = {{ store }}::text collate "C" and pipeline = %(pipeline)s limit 1
    ) as t on true
    {% endif %}
),

{% set rerouted %}
{% if table.routed %}
(r._store, r._business_date, r._resolved) is distinct from (r._old_store, r._old_business_date, r._old_resolved)
{%- else %}false{% endif %}
{% endset %}
{% block writes scoped %}{% endblock %},

{% if table.relation %}
followed as (
    -- The relation follows its parent or its mapping with no change of token.
    update cdc.{{ table.relation.name | name }} as relation
    set {{ table.relation.tenant | name }} = found._store, _business_date = found._business_date, updated_at = now()
    from (
        select r._store, r._business_date, (
            select x.ctid from cdc.{{ table.relation.name | name }} as x
            where ({{ table.relation.key | names('x') }}) = ({{ table.key | names('r') }})
                and x.source_database = %(source_database)s
        ) as _row
        from routed as r
        where (r._store, r._business_date) is distinct from (r._old_store, r._old_business_date)
            and r._row is not null and r._coordinates is null
        offset 0
    ) as found
    where relation.ctid = found._row
),
{% endif %}

{% if table.routed %}
newly_unresolved as (
    insert into cdc.unresolved as u
        (key, table_name, source_database, pipeline, reason, store, relation, parent_key, arrival)
    select
        {{ key_text(table.key, 'r') }}, {{ table.name | literal }}, %(source_database)s, %(pipeline)s,
        case when r._store is null then 'relation_missing' when r._ambiguous then 'store_ambiguous' else 'store_unmapped' end,
        r._store::text,
        {{ parent.relation.name | literal if parent else 'null' }},
        {{ key_text(table.link, 'r') if parent else 'null' }},
        r._arrival
    from routed as r
    where r._state = 'live' and not r._resolved
    on conflict (key, table_name, source_database, pipeline) do update
    set reason = excluded.reason, store = excluded.store, parent_key = excluded.parent_key, arrival = excluded.arrival
    where (u.reason, u.store, u.parent_key, u.arrival)
        is distinct from (excluded.reason, excluded.store, excluded.parent_key, excluded.arrival)
),

no_longer_unresolved as (
    delete from cdc.unresolved
    where ctid = any(array(
        select (
            select u.ctid from cdc.unresolved as u
            where u.key = {{ key_text(table.key, 'r') }} collate "default" and u.table_name = {{ table.name | literal }}
                and u.source_database = %(source_database)s and u.pipeline = %(pipeline)s
        )
        from routed as r
        where r._old_state = 'live' and not r._old_resolved and (r._resolved or r._state <> 'live')
    ))
),
{% endif %}

changed as not materialized (
    select
        r.*,
        case when not %(touch)s and r._state = r._old_state and r._resolved = r._old_resolved
        {% if table.routed %}
            and r._store is not distinct from r._old_store
            then r._changed || case when r._business_date is distinct from r._old_business_date then '{business_date}'::text[] end
        {% else %}
            then r._changed
        {% endif %}
        end as _columns
    from routed as r
),

images (side, changed_columns, {% for column in carried %}c{{ loop.index0 }}{{ ', ' if not loop.last }}{% endfor %}) as (
    select 'after', _columns, {{ stored | names }}
    from changed
    where (_state = 'live' or %(touch)s) and _columns is distinct from '{}'
    union all
    select 'before', _columns, {% for column in stored %}{{ '_lsn' if column == '_lsn' else '_old_' ~ loop.index0 }}{{ ', ' if not loop.last }}{% endfor %}

    from changed
    where _old_state = 'live' and _old_resolved and (_state <> 'live' or not _resolved
    {% for column in stored if column != '_lsn' %}
        or {{ column | name }} is distinct from _old_{{ loop.index0 }}
    {% endfor %}
    )
),

recorded as (
    {{ record('images', table.name, carried) | indent }}
)

{% if table.relation %}
select
    case when r._store <> r._old_store then array[r._old_store::text, r._store::text] end,
    {% for column in table.key %}r.{{ column | name }}::text{{ ', ' if not loop.last }}{% endfor %}

from routed as r
where %(cascade)s or {{ rerouted }}
{% else %}
select where false
{% endif %}
