{# Each content whose copies in staging are too few or too many, or have other values than the source's. #}
with counted as (
    select texts[1]::uuid as content, count(*) as copies, min(hash) as hash, min(ctid) as example
    from pg_temp.kdscdc_bag
    group by 1
),

compared as (
    select
        content, c.example, c.hash is not null and c.hash is distinct from s.hash as is_unlike,
        greatest(coalesce(c.copies, 0) + coalesce(u.step, 0), 0) - coalesce(s.copies, 0) as step
    from counted as c
    full join ({{ staged }}) as s using (content)
    left join ({{ unseen | indent }}) as u using (content)
)

select c.content::text, c.step, b.unfit, b.texts
from compared as c
left join pg_temp.kdscdc_bag as b on b.ctid = c.example
where c.step < 0 or c.example is not null and (c.step > 0 or c.is_unlike)
