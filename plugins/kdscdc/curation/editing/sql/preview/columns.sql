select attname, format_type(atttypid, atttypmod) from pg_attribute
where attrelid = %(table)s::regclass and attnum > 0 and not attisdropped and attname = any(%(columns)s)
order by attnum
