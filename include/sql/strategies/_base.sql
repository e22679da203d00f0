{#
    What the strategies share: recompute the rows in scope, pair them with the stored ones, and write what differs.

    It gets `target`, `layout`, and `partitions`: how many partitions the scope names, or none to look in all.
    It returns five counts: inserted, updated, deleted, unchanged, and keys that the SELECT gave twice.

    Each LATERAL ... OFFSET 0 makes PostgreSQL work a key at a time, by index, however large the tables are.
#}
{% from 'db/sql/macros.sql' import given, matches %}
{% from 'curation/sql/target.sql' import inputs, rows_of_scope, in_partition, in_partitions, same_identity, differs with context %}
{% set table = 'curated.' ~ target.name | name %}
with {{ inputs() }},

_scope as materialized {{ given('s', layout.scope_types + (['bigint'] if target.collection else [])) }},

_fresh as materialized (
    select {{ target.columns | names('q') }}, true as _present
    from _scope
    {{ rows_of_scope() }}
),

{% block compare scoped %}
_in_scope as materialized (
    select t.*
    from {{ given('p', layout.scope_types + [layout.part_type]) | indent if partitions else '_scope' }} as s
    cross join lateral (
        select t.tableoid as _table, t.ctid as _row, t.* from {{ table }} as t
        where {{ matches('t', target.scope, 's') }}
        {% if partitions %}
            and {{ in_partition('t', 's.c' ~ target.scope | length) }} and {{ in_partitions('t') }}
        {% endif %}
        offset 0
    ) as t
),

_stored as materialized (
    {% block stored scoped %}
    table _in_scope
    {% endblock %}
),

_diff as materialized (
    select
        {{ target.columns | names('f') }}, t._table, t._row,
        {% if target.partition %}
        t.{{ target.partition.column | name }} as _part,
        {% endif %}
        {% block action scoped %}
        case
            when t._row is null then 'insert'
            when f._present is null then 'delete'
            when {{ differs('f', 't') }} then 'update'
            else 'keep'
        end as _action
        {% endblock %}
    from _fresh as f
    full join _stored as t on {{ same_identity('f', 't') }}
),
{% endblock %}

{% set this_row %}
t.ctid = d._row
{%- if target.partition %} and t.tableoid = d._table{% endif %}
{%- if partitions and target.scope == target.key %} and t.{{ target.partition.column | name }} = d._part and {{ in_partitions('t') }}{% endif %}
{% endset %}
{% block writes scoped %}
_deleted as (
    delete from {{ table }} as t using _diff as d
    where d._action = 'delete' and {{ this_row }}
    returning 1
),

_updated as (
    update {{ table }} as t set ({{ target.columns | names }}) = row({{ target.columns | names('d') }})
    from _diff as d
    where d._action = 'update' and {{ this_row }}
    returning 1
),

_inserted as (
    insert into {{ table }} (source_database, {{ target.columns | names }})
    select %(source_database)s, {{ target.columns | names }} from _diff where _action = 'insert'
    returning 1
)
{% endblock %}

{% block counts %}
select
    (select count(*) from _inserted),
    (select count(*) from _updated),
    (select count(*) from _deleted),
    count(*) filter (where _action = 'keep'),
    count(_row) - (select count(*) from _stored)
from _diff
{% endblock %}
