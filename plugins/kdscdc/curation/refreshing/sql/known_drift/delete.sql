delete from cdc.known_drift
where target = %(target)s and in_copy = %(in_copy)s and source_database = %(source_database)s and tenant = %(tenant)s
