{# A stored document `d` as Typesense gets it. A null field is absent, and ids are strings. #}
{% macro document() %}
jsonb_strip_nulls(jsonb_build_object('id', d.id::text, 'source_lsn', d.source_lsn)
{% for columns in target.columns | reject('==', 'id') | batch(50) %}
    || jsonb_build_object({% for column in columns %}{{ column | literal }}, d.{{ column | name }}{{ '::float8' if column in floats }}{{ ', ' if not loop.last }}{% endfor %})
{% endfor %}
)
{%- endmacro %}
