{# The database's time zone, which is null if only a superuser could see it, and that of the server's log. #}
select
    coalesce(
        (
            select split_part(setting, '=', 2)
            from pg_db_role_setting cross join unnest(setconfig) as setting
            where
                setrole = 0 and setting ilike 'timezone=%%'
                and setdatabase in (0, (select oid from pg_database where datname = current_database()))
            order by setdatabase desc
            limit 1
        ),
        (
            select setting from pg_settings
            where name = 'TimeZone' and source not in ('client', 'user', 'database user')
        )
    ),
    current_setting('log_timezone')
