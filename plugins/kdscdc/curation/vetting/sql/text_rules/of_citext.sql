{# The called functions and operators that take a citext. #}
select from pg_proc where oid = any(%(called)s::oid[]) and to_regtype('citext') = any(proargtypes)
union all
select from pg_operator where oid = any(%(called)s::oid[]) and oprleft = to_regtype('citext')
