{#
    The steps of a `with` that end in `turning`: the rows whose compared time lies between a reading's two values.

    An index serves only the column itself, from which the compared time may be shifted: by an interval, to another
    zone, or to the start of its day. That shift varies with daylight saving and the length of months. So it is sampled
    around the two values, and its extremes give a range of the column that holds all those rows.
#}
{% set is_local = time.column_type != 'timestamptz' %}
{% macro as_column(seconds) %}(to_timestamp({{ seconds }}){{ " at time zone 'UTC'" if is_local }}){% endmacro %}
{% macro shift_at(seconds) %}(
        select extract(epoch from ({{ value_of('x') }})::timestamptz) - extract(epoch from x)
        from (select {{ as_column(seconds) }}::{{ time.column_type }}) as sample (x)
    ){% endmacro %}
bounds as materialized (
    select
        min(bound) as low, max(bound) as high,
        min(extract(epoch from bound::timestamptz)) as first, max(extract(epoch from bound::timestamptz)) as last,
        1{% for period in time.periods %} + extract(epoch from interval {{ period | literal }}){% endfor %} as slack
    from (values (%(old)s::{{ type }}), (%(new)s::{{ type }})) as given (bound)
),

shifts as materialized (
    select {{ shift_at('seconds') }} as shift
    from bounds
    cross join lateral {{ shift_at('first') }} as rough (shift)
    cross join generate_series(first - rough.shift - 4 * 86400, last - rough.shift + 4 * 86400, 3600) as seconds
),

turning (source_database, {{ numbered(carried) }}) as (
    select {{ database }}, {{ carried | names('s') }}
    from {{ table }} as s
    where {{ column }} >= (select {{ as_column('first - (select max(shift) from shifts) - slack') }} from bounds)
        and {{ column }} <= (select {{ as_column('last - (select min(shift) from shifts) + slack') }} from bounds)
        -- Kept from the index, which holds the times of a skipped hour in another order than a zone gives them.
        and ({{ value_of(column) }} between (select low from bounds) and (select high from bounds)) is true
        and {{ live }}
{% if rounded %}
        -- Most steps pass the start of no day or month.
        and (select {{ rounded('high') }} >= low or {{ rounded('high') }} <> {{ rounded('low') }} from bounds)
{% endif %}
)
