{# The number of copies of each given content. #}
select k.c0::text, coalesce((
    select max(s._copy) from staging.{{ table.staging | name }} as s
    where {{ matches('s', ['_content'], 'k') }} and s._state <> 'deleted'
), 0)
from {{ given('k', ['uuid']) }} as k
