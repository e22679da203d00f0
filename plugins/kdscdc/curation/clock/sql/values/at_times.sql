{# A row for each of three times, with the type and the value of each reading. #}
select (
    with {{ clock }} as (select times.as_of)
    select array_to_json(array[
{% for reading in readings %}
        (select array[pg_typeof(value)::text, value::text] from ({{ reading | verbatim }}) as r (value)){{ ',' if not loop.last }}
{% endfor %}
    ])
)
from (values (1, %(since)s::timestamptz), (2, %(now)s), (3, %(soon)s)) as times (number, as_of)
order by number
