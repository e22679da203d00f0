{#
    A number as Typesense gives it back. NaN, infinity and what a 32-bit float cannot hold go as text, so that the
    one document is rejected. A bare cast could fail, and hold up all the others.
#}
{% macro as_float(value) %}
case
    when abs({{ value }}::numeric) < 1e-300 then '0'
    when abs({{ value }}::numeric) < 3.4e38 then to_jsonb({{ value }}::float8)
    else to_jsonb({{ value }}::text)
end
{%- endmacro %}

{# A stored document `d` as Typesense gets it. A null field is absent, and ids are strings. #}
{% macro document() %}
jsonb_strip_nulls(jsonb_build_object('id', d.id::text, 'source_lsn', d.source_lsn)
{% for columns in target.columns | reject('==', 'id') | batch(50) %}
    || jsonb_build_object({% for column in columns %}{{ column | literal }}, {{ as_float('d.' ~ column | name) if column in floats else 'd.' ~ column | name }}{{ ', ' if not loop.last }}{% endfor %})
{% endfor %}
)
{%- endmacro %}
