{# Whether the database's own locale sorts, and whether it folds, otherwise. Locales go by many names, so they are tried. #}
select
    array_agg(word order by word) <> array_agg(word order by word collate {{ source.in_sql }}),
    bool_or(lower(word) <> lower(word collate {{ source.in_sql }}))
from unnest('{a, A, B, aa, ab, "a c", a-d, _e, 1, 10, 2, Ä, Å, az, ch, cs, cz, Č, É, ez, I, j, Ñ, nz, Ø, y, z, Ж}'::text[]) as word
