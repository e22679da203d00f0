{# The rows that `columnar` bound under `prefix`, as a subquery with typed columns c0, c1, ... #}
{% macro given(prefix, types, numbered=false) %}
(
    select
    {% for type in types %}
        {% if type == 'base64' %}decode(c{{ loop.index0 }}, 'base64'){% else %}c{{ loop.index0 }}::{{ type }}{% endif %} as c{{ loop.index0 }}{{ ',' if numbered or not loop.last }}
    {% endfor %}
    {% if numbered %}
        number
    {% endif %}
    from rows from (
    {% for type in types %}
        json_array_elements_text(%({{ prefix }}{{ loop.index0 }})s::json){{ ',' if not loop.last }}
    {% endfor %}
    ){{ ' with ordinality' if numbered }} as bound ({{ numbered_columns(types) }}{{ ', number' if numbered }})
)
{%- endmacro %}

{# c0, c1, ...: one for each item. #}
{% macro numbered_columns(items, alias='') %}
{% for item in items %}{{ alias ~ '.' if alias }}c{{ loop.index0 }}{{ ', ' if not loop.last }}{% endfor %}
{%- endmacro %}

{# Rows of `alias`, in the bound source database, whose `columns` equal the c0, c1, ... of `other`. #}
{% macro matches(alias, columns, other) %}
({{ columns | names(alias) }}) = ({{ numbered_columns(columns, other) }}) and {{ alias }}.source_database = %(source_database)s
{%- endmacro %}

{# A key as the engine's tables hold it. #}
{% macro key_text(columns, alias) %}
array[{% for column in columns %}{{ alias }}.{{ column | name }}::text{{ ', ' if not loop.last }}{% endfor %}]
{%- endmacro %}
