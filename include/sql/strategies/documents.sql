{#
    A merge that keeps each document's state for the publisher. A document that changes takes a new revision, and one
    that goes away stays, empty, with `deleted_at`.
#}
{% extends 'strategies/_base.sql' %}

{% block action %}
        coalesce(f.id, t.id) as _id,
        t.source_lsn as _lsn,
        case
            when t._row is null then 'insert'
            when f._present is null then case when t.deleted_at is null then 'delete' end
            when t.deleted_at is not null or {{ differs('f', 't') }} then 'update'
            else 'keep'
        end as _action
{% endblock %}

{% block writes %}
_changed as materialized (
    select d.*, nextval('cdc.document_revisions') as _revision, coalesce(greatest(
        d._lsn,
        -- The scope knows the position of a row that has moved away. Each path, walked backwards, finds the rest.
        s.c1,
    {% for path in target.paths %}
        (
            select max(h0._lsn)
            from staging.{{ path.start.input.stored_in | name }} as h0
        {% for hop in path.hops %}
            join staging.{{ hop.match.input.stored_in | name }} as h{{ loop.index }}
                on ({{ hop.match.stored | names('h' ~ loop.index) }}) = ({{ (loop.previtem.take if not loop.first else path.start).stored | names('h' ~ loop.index0) }})
                and h{{ loop.index }}.source_database = h0.source_database and h{{ loop.index }}._state = 'live'
        {% endfor %}
            where {{ path.end.stored | names('h' ~ path.hops | length) }}{{ '::text' if layout.scope_types[0] == 'text' }} = d._id and h0.source_database = %(source_database)s
        ){{ ',' if not loop.last }}
    {% endfor %}
    ), 0) as _source_lsn
    -- A full join is always hashed or merged, never a loop within a loop.
    from _diff as d
    full join (select * from _scope offset 0) as s on s.c0 = d._id
    where coalesce(d._action, 'keep') <> 'keep'
),

{% set content = target.columns | reject('==', 'id') | list %}
_written as (
    update {{ table }} as t
    set ({% for column in content %}{{ column | name }}, {% endfor %}source_lsn, _revision, deleted_at) = (
        {% for column in content %}d.{{ column | name }}, {% endfor %}d._source_lsn, d._revision,
        case when d._action = 'delete' then now() end
    )
    from _changed as d
    where t.ctid = d._row
    returning d._action
),

_updated as (select from _written where _action = 'update'),

_deleted as (select from _written where _action = 'delete'),

_inserted as (
    insert into {{ table }} (source_database, {{ target.columns | names }}, source_lsn, _revision)
    select %(source_database)s, {{ target.columns | names }}, _source_lsn, _revision
    from _changed
    where _action = 'insert'
    returning 1
)
{% endblock %}
