{#
    Adds the rows of `images` to the bound set. It has `side`, `changed_columns`, and c0, c1, ... for `recorded`.
    The side `new` stands for `after`, of a row that staging did not have.
#}
insert into cdc.changed_keys (set_id, source_database, table_name, side, are_new, changed_columns, key_count, keys)
select
    %(set_id)s, %(source_database)s, {{ table | literal }}, replace(side, 'new', 'after'), side = 'new',
    changed_columns, count(*),
    json_build_object(
    {% for column in recorded %}
        {{ column | literal }}, array_agg(c{{ loop.index0 }}::text){{ ',' if not loop.last }}
    {% endfor %}
    )
{% if are_bounded %}
from images
group by side, changed_columns
{% else %}
-- Rows of a bounded size let a target read a set of any size in bounded memory.
from (select *, row_number() over () / 5000 as part from images) as numbered
group by side, changed_columns, part
{% endif %}
