{# The keys and tenants of a target's rows in the given scope. #}
{% from 'db/sql/macros.sql' import given, key_text, matches %}
select t.*
from {{ given('s', layout.scope_types) }} as s
cross join lateral (
    select {{ key_text(target.key, 't') }}, {{ 't.tenant_id::text' if target.has_tenant else 'null' }}
    from curated.{{ target.name | name }} as t
    where {{ matches('t', target.scope, 's') }}{{ ' and t.deleted_at is null' if target.collection }}
    offset 0
) as t
limit %(rows)s
