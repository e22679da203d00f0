{# Adds the rows that the target does not have, and never changes one. #}
{% extends 'strategies/_base.sql' %}

{% block compare %}{% endblock %}

{% block writes %}
_inserted as (
    insert into {{ table }} (source_database, {{ target.columns | names }})
    select %(source_database)s, {{ target.columns | names }} from _fresh
    on conflict do nothing
    returning 1
)
{% endblock %}

{% block counts %}
select count(*), 0, 0, (select count(*) from _fresh) - count(*), 0 from _inserted
{% endblock %}
