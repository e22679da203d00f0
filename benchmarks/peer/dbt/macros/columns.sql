{# Both read the store as `s`. #}

{% macro tenant_columns() -%}
    '{{ var("source_database") }}'::text as source_database, s.store_guid::uuid as tenant_id
{%- endmacro %}


{% macro business_date(placed_at) -%}
    (({{ placed_at }} at time zone s.timezone) - s.day_starts_at::interval)::date
{%- endmacro %}
