{#
    Returns the rows whose children must be routed again, each as a `router.Moved`.
    The columns that most steps test come first.
#}
{% set changed_columns %}
case
    -- Null stands for the whole row.
    when not %(touch)s and _changed is not null
        and _state = _old_state and _resolved = _old_resolved and _store is not distinct from _old_store
    then _changed || case when _business_date is distinct from _old_business_date then '{business_date}'::text[] end
end
{%- endset %}
with merged as (
    {{ merged | indent }}
),

with_route as not materialized (
    select
        {{ route.store }} as _store,
        {{ route.business_date }} as _business_date,
        {{ route.resolved }} as _resolved,
        {{ route.ambiguous }} as _ambiguous,
{% if route.null_in %}
        {{ route.null_in }} as _null_in,
        {{ route.null_in }} is distinct from m._old_null_in or
{% endif %}
        ({{ route.store }}, {{ route.business_date }}, {{ route.resolved }})
            is distinct from (m._old_store, m._old_business_date, m._old_resolved) as _rerouted,
        m.*
    from merged as m
{% if table.parent %}
    left join lateral (
        select r.{{ table.parent.relation.tenant | name }} as tenant, r._business_date as business_date
{% if table.parent.null_choices %}
            , r._null_in as null_in
{% endif %}
        from cdc.{{ table.parent.relation.name | name }} as r
        where ({{ table.parent.relation.key | names('r') }}) = ({{ table.link | names('m') }})
            and r.source_database = {{ table.parent.source_database_in_sql }}
        limit 1
    ) as p on true
{% endif %}
{% if table.mapped %}
    left join lateral (
        select * from cdc.tenants where store = {{ route.store }}::text collate "C" and pipeline = %(pipeline)s limit 1
    ) as t on true
{% endif %}
),

-- Most rows are shown, and are new or were shown in the same place before. Several steps need only the others.
routed as materialized (
    select
        not _resolved or _state <> 'live' or _row is not null and (
            _rerouted or _old_state <> 'live' or _changed is null
            or ({{ carried | names }}) is distinct from ({{ before | names }})
        ) as _is_unusual,
        *
    from with_route
),

unusual as materialized (select * from routed where _is_unusual),

{% for step in steps %}
{{ step }},

{% endfor %}
images (side, changed_columns, {{ numbered(before + position) }}) as (
    select case when _row is null then 'new' else 'after' end, _columns, {{ (carried | list + position) | names }}
    from (select {{ changed_columns | indent(8) }} as _columns, * from routed) as changed
    where (_state = 'live' or %(touch)s) and _columns is distinct from '{}'
    union all
    select 'before', {{ changed_columns | indent(8) }}, {{ (before + position) | names }}
    from unusual
    where _old_state = 'live' and _old_resolved
        and (
            _state <> 'live' or not _resolved or _changed is null
            or ({{ carried | names }}) is distinct from ({{ before | names }})
        )
),

recorded as (
    {{ record | indent }}
)

select to_json(array(
    select json_build_array(
        case when r._store <> r._old_store then array[r._old_store::text, r._store::text] end,
        array[{{ table.key | names_as_text('r') }}],
        r._row is null
    )
    from routed as r
{% if table.relation %}
    -- Children seldom come before their parent, so most new rows have none.
    where (%(cascade)s or r._rerouted) and (
        r._row is not null
{% for test in may_have_children %}
        or {{ test }}
{% endfor %}
    )
{% else %}
    where false
{% endif %}
))::text
