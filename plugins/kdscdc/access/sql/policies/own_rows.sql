{# The first half is for the index. The second tells apart equal tenants of two source databases. #}
{% set readable %}
cdc.readable_tenants(to_regrole(quote_ident(current_user)), {{ pipeline | literal }}, null::{{ tenant_type }})
{% endset %}
tenant_id = any(array(select distinct tenant from {{ readable }}))
and (source_database, tenant_id) in (select in_database, tenant from {{ readable }})
{% if with_shared %}
or tenant_id is null and source_database in (select in_database from {{ readable }})
{% endif %}
