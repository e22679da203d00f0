select {{ table.key | names_as_text }} from staging.{{ table.staging | name }}
where source_database = %(source_database)s and _state <> 'deleted'
