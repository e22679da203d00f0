{# The unresolved rows that pass a filter: their number, or a page of them. Only that page gets its diagnostics. #}
{% set chosen %}
    from cdc.unresolved
    where pipeline = %(pipeline)s and exhausted_at is null
        and (%(reason)s::text is null or reason = %(reason)s)
        and (%(store)s::text is null or store = %(store)s)
        and (%(parent)s::text is null or (reason = 'relation_missing' and array_to_string(parent_key, ',') = %(parent)s))
        and (%(older_than_seconds)s = 0 or first_seen_at < now() - %(older_than_seconds)s * interval '1 second')
{% endset %}
{% if counting %}
select count(*)
{{ chosen }}
{% else %}
select
    u.table_name,
    u.source_database,
    u.key,
    u.reason,
    u.store,
    u.parent_key,
    u.first_seen_at,
    u.attempts,
    u.next_retry_at,
    u.diagnostic
from (
    select key, table_name, source_database, pipeline
    {{ chosen }}
    order by first_seen_at, arrival, ctid
    limit %(limit)s offset %(offset)s
) as page
join cdc.unresolved_rows as u using (key, table_name, source_database, pipeline)
order by u.first_seen_at, u.arrival
{% endif %}
