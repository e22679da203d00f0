{# The rows of the new load. Its id is a literal, so that the planner knows how few they are. #}
{% macro loaded(table) -%}
    (select * from {{ source('raw', table) }} where _dlt_load_id = '{{ var("load_id", "") }}')
{%- endmacro %}


{# Keeps the touched keys in the temporary table `touched`, and deletes their rows from the model. #}
{% macro delete_touched(keys, matching) %}
    {% if is_incremental() %}
        create temporary table touched on commit drop as {{ keys }};
        analyze touched;
        delete from {{ this }} as model using touched where {{ matching }}
    {% endif %}
{% endmacro %}


{% macro only_touched(guid) %}
    {% if is_incremental() %} and {{ guid }} in (select guid from touched) {% endif %}
{% endmacro %}
