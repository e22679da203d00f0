{# Routes stored rows again: those whose `by` columns are among the given values. #}
{% extends 'routing/sql/route.sql' %}
{% from 'db/sql/macros.sql' import given, matches %}
{% from 'routing/sql/stored.sql' import old_columns %}

{% block rows %}
merged as (
    select
        s._row, s._state, s._lsn, s._arrival, '{}'::text[] as _changed,
        {{ table.columns | names('s') }},
        {{ old_columns(table, stored) | indent(8) }}
    from {{ given('k', types) | indent }} as k
    cross join lateral (
        select s.ctid as _row, s.* from staging.{{ table.staging | name }} as s
        where {{ matches('s', by, 'k') }}
        offset 0
    ) as s
)
{% endblock %}

{% block writes %}
{% if table.relation %}
followed as (
    -- The relation follows its parent or its mapping, with no change of token.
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
        offset 0
    ) as found
    where relation.ctid = found._row
),
{% endif %}
updated as (
    update staging.{{ table.staging | name }} as s
    set _resolved = r._resolved{{ ', _store = r._store, _business_date = r._business_date' if table.routed }}
    from routed as r
    where s.ctid = r._row and {{ rerouted }}
)
{%- endblock %}
