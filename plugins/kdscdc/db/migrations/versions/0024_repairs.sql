alter table cdc.curations add column repaired bigint not null default 0;

create or replace function cdc.guarded(plan_name text, statement text, arguments text, plan_anew boolean)
returns table (result json, failure json) language plpgsql as $$
declare
    usual_mode text := current_setting('plan_cache_mode');
    failed_column text;
    failed_table text;
    failed_constraint text;
    calls text;
begin
    if not exists (select from pg_prepared_statements where name = plan_name) then
        execute format('prepare %I as %s', plan_name, statement);
    end if;
    begin
        perform set_config('plan_cache_mode', case when plan_anew then 'force_custom_plan' else usual_mode end, true);
        -- A loop over EXECUTE starts only once the statement has ended, so a failure comes with no rows.
        for result in execute format('execute %I (%s)', plan_name, arguments) loop
            return next;
        end loop;
        perform set_config('plan_cache_mode', usual_mode, true);
    exception when others or assert_failure then
        get stacked diagnostics
            failed_column = column_name, failed_table = table_name, failed_constraint = constraint_name,
            calls = pg_exception_context;
        -- A trigger's function is among the calls, and has no arguments.
        return query select null::json, json_build_array(
            sqlstate, sqlerrm, failed_column, failed_table, failed_constraint,
            array(select called[1] from regexp_matches(left(calls, 10000), '(\S+)\(\)', 'g') as called)
        );
    end;
end
$$;
