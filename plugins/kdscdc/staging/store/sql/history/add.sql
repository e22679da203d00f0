{#
    Adds the events that the history lacks, and records them as changed keys. Different events can share a position, in
    a compressed transaction or after a restart. The first keeps the plain id, and the others add their digest.
    An event that is sent again may fall into another epoch than it did at first, and keeps its first id.
#}
with added as (
    insert into staging.{{ table.history_table | name }} as h
        (source_database, {{ copied | names }}, _event_id, _op, _changed_at, _digest, _sent_at)
    select
        %(source_database)s, {{ copied.values() | names('v') }},
        coalesce(
            same._event_id,
            case when v._digest = coalesce(first._digest, v._first_digest) then v._plain_id else v._longer_id end
        ),
        left(v._plain_id, 1), timestamptz 'epoch' + v._changed_at * interval '1 microsecond', v._digest, v._sent_at
    from {{ events | indent }}
        as v ({{ table.columns | names }}, _cells, _plain_id, _longer_id, _digest, _first_digest, _changed_at, _sent_at)
    left join lateral (
        select coalesce(f._digest, v._first_digest) as _digest from staging.{{ table.history_table | name }} as f
        where ({{ table.key | names('f') }}) = ({{ table.key | names('v') }})
            and f._event_id = v._plain_id and f.source_database = %(source_database)s
        limit 1
    ) as first on true
    left join lateral (
        select s._event_id from staging.{{ table.history_table | name }} as s
        where exists (select from cdc.sources where pipeline = %(pipeline)s and epochs <> '{}')
            and ({{ table.key | names('s') }}) = ({{ table.key | names('v') }})
            and s.source_database = %(source_database)s and s._digest = v._digest
            and s._changed_at = timestamptz 'epoch' + v._changed_at * interval '1 microsecond'
            and starts_with(substr(s._event_id, 4), substr(v._plain_id, 4))
        limit 1
    ) as same on true
    -- Debezium and a slot give one change two ids. Both end in the change's own LSN, and start with none below that.
    left join lateral (
        select t._event_id from (values ('c'), ('u')) as ops (op), staging.{{ table.history_table | name }} as t
        where exists (
                select from cdc.slots join cdc.sources using (pipeline)
                where pipeline = %(pipeline)s and connector is not null
            )
            and ({{ table.key | names('t') }}) = ({{ table.key | names('v') }})
            and t.source_database = %(source_database)s and left(v._plain_id, 1) in ('c', 'u')
            and t._event_id >= ops.op || substr(v._plain_id, 2, 2) || right(v._plain_id, 16)
            and t._event_id < ops.op || 'g'
            and t._event_id <> v._plain_id and right(t._event_id, 18) = right(v._plain_id, 18)
            and date_trunc('milliseconds', t._changed_at)
                = timestamptz 'epoch' + v._changed_at / 1000 * interval '1 millisecond'
        limit 1
    ) as twin on true
    where twin._event_id is null
    {% if table.excluded_columns %}
    -- The digest of an event depends on whether it came with its excluded columns, so its values must tell it.
    and not exists (
        select from staging.{{ table.history_table | name }} as a
        where ({{ table.key | names('a') }}) = ({{ table.key | names('v') }}) and a.source_database = %(source_database)s
            and a._event_id >= substring(v._plain_id from '^.-?[^-]*')
            and a._event_id < substring(v._plain_id from '^.-?[^-]*') || '.'
            and a._changed_at = timestamptz 'epoch' + v._changed_at * interval '1 microsecond'
            and coalesce(a._digest <> v._digest, a._event_id <> v._plain_id)
            {% for column in table.columns %}
            and (
                a.{{ column | name }}::text is not distinct from v.{{ column | name }}::text
                or (a.{{ column | name }} is null and a._digest is null)
            )
            {% endfor %}
        offset 0
    )
    {% endif %}
    on conflict ({{ table.key | names }}, _event_id, source_database) {{ on_conflict | indent }}
    returning {{ carried.stored | names }}
),

images (side, changed_columns, {{ numbered(carried.names) }}) as (
    select {{ side | literal }}, null::text[], * from added
)
{{ record }}
