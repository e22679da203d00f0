{% macro only_newer(column) %}
    {% if is_incremental() %} where {{ column }} > (select max({{ column }}) from {{ this }}) {% endif %}
{% endmacro %}
