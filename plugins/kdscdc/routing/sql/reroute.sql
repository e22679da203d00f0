{# Routes stored rows again: those whose `by` columns are among the given values. #}
{% extends 'routing/sql/route.sql' %}
{% from 'db/sql/macros.sql' import given, matches %}
{% from 'routing/sql/stored.sql' import old_columns %}

{% block rows %}
merged as (
    select
        s._row, s._state, s._lsn, s._arrival, '{}'::text[] as _changed, null as _coordinates,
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
updated as (
    update staging.{{ table.staging | name }} as s
    set _resolved = r._resolved{{ ', _store = r._store, _business_date = r._business_date' if table.routed }}
    from routed as r
    where s.ctid = r._row and {{ rerouted }}
)
{%- endblock %}
