select coalesce(max(octet_length(texts::text)), 1), coalesce(bool_or(unfit <> '{}'), false) from pg_temp.kdscdc_bag
