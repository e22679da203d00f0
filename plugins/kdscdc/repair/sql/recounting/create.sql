drop table if exists pg_temp.kdscdc_bag;

create temporary table kdscdc_bag (unfit integer[], texts text[], hash bigint)
