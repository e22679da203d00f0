{#
    From changed keys to the target's scope: a row for each key, with the highest position that led to it, and with
    the partitions in which its rows are or belong.

    `paths` are the numbers of the paths that have changed keys, `direct` says whether keys of the scope itself are
    given, and `placed` whether keys are given with a value that their partition column had.
#}
{% from 'db/sql/macros.sql' import given, matches, numbered_columns %}
{% from 'curation/sql/target.sql' import part with context %}
{% set key = numbered_columns(target.scope) %}
{% set union = joiner('union all') %}
with
{% if placed %}
placed ({{ key }}, value) as {{ given('placed', layout.scope_types + [layout.types[target.partition.column]]) }},
{% endif %}
reached ({{ key }}, lsn) as (
{% for number in paths %}
    {% set path = target.paths[number] %}
    {{ union() }}
    -- {{ path | string | replace('\n', ' ') | verbatim }}
    select
        {% for type in layout.scope_types %}h{{ path.hops | length }}.c{{ loop.index0 }}::{{ type }}, {% endfor %}h0.c{{ path.start.names | length }}
    from {{ given('k' ~ number ~ '_', path.start.types | list + ['bigint']) | indent }} as h0
    {% for hop in path.hops %}
    cross join lateral (
        select {{ hop.take.stored | names('s') }} from staging.{{ hop.match.input.stored_in | name }} as s
        where {{ matches('s', hop.match.stored, 'h' ~ loop.index0) }}{{ " and s._state = 'live'" if not hop.match.input.is_log }}
        offset 0
    ) as h{{ loop.index }} ({{ numbered_columns(hop.take.names) }})
    {% endfor %}
{% endfor %}
{% if direct %}
    {{ union() }}
    select *, null::bigint from {{ given('direct', layout.scope_types) | indent }} as direct
{% endif %}
{% if placed %}
    {{ union() }}
    select {{ key }}, null::bigint from placed
{% endif %}
),

scope as (select {{ key }}, max(lsn) as lsn from reached where ({{ key }}) is not null group by {{ key }})

{% set key_as_text %}{% for column in target.scope %}c{{ loop.index0 }}::text, {% endfor %}{% endset %}
{% if locate %}
{% set anchor = target.anchor %}
{% set value = 's.' ~ anchor.stored[-1] | name %}
select {{ key_as_text }}null, array_agg(distinct part::text)
from (
    select {{ numbered_columns(target.scope, 'scope') }}, anchor.part
    from scope
    cross join lateral (
        select {{ part(value) }} as part from staging.{{ anchor.input.stored_in | name }} as s
        where {{ matches('s', anchor.stored[:-1], 'scope') }}
        {% if not anchor.input.is_log %}
            and ({{ value }} is not null or (s._state = 'live' and s._resolved))
        {% endif %}
        offset 0
    ) as anchor
    {% if placed %}
    union all
    select {{ key }}, {{ part('value') }} from placed where ({{ key }}) is not null
    {% endif %}
) as located
group by {{ key }}
order by {{ numbered_columns(target.scope, 'located') }}
{% else %}
select {{ key_as_text }}lsn, null from scope
{# In key order, neighbouring lookups share index pages. #}
order by {{ numbered_columns(target.scope, 'scope') }}
{% endif %}
