{# Whether this role may read a slot, and may make the publication or add these tables to it. #}
select
    quote_ident(current_user),
    current_setting('wal_level'),
    rolsuper or rolreplication or coalesce(pg_has_role(to_regrole('rds_replication'), 'member'), false),
    coalesce(
        (select pg_has_role(pubowner, 'usage') from pg_publication where pubname = %(publication)s),
        has_database_privilege(current_database(), 'create')
    ) and not exists (select from pg_class where oid = any(%(tables)s::oid[]) and not pg_has_role(relowner, 'usage'))
from pg_roles
where rolname = current_user
