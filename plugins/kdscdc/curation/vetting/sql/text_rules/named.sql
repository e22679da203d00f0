select oid::text from pg_proc where proname = any(%(names)s)
union all
select oid::text from pg_operator where oprname = any(%(names)s)
