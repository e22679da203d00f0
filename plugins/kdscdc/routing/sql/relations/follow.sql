followed as (
    -- The relation follows its parent or its mapping with no change of token.
    update cdc.{{ table.relation.name | name }} as relation
    set {{ table.relation.tenant | name }} = found._store, _business_date = found._business_date, updated_at = now()
{% if table.null_choices %}
        , _null_in = found._null_in
{% endif %}
    from (
        select r._store, r._business_date, {{ 'r._null_in, ' if table.null_choices }}(
            select x.ctid from cdc.{{ table.relation.name | name }} as x
            where ({{ table.relation.key | names('x') }}) = ({{ table.key | names('r') }})
                and x.source_database = %(source_database)s
        ) as _row
        from unusual as r
        where (r._store, r._business_date{{ ', r._null_in' if table.null_choices }})
            is distinct from (r._old_store, r._old_business_date{{ ', r._old_null_in' if table.null_choices }})
            and r._row is not null and r._coordinates is null
        offset 0
    ) as found
    where relation.ctid = found._row
)
