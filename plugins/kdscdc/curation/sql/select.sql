{# The whole target, as its SELECT gives it for one source database. #}
{% from 'curation/sql/target.sql' import inputs, all_rows with context %}
with {{ inputs() }}
{{ all_rows() }}
