insert into staging.{{ table.ledger_table | name }} (source_database, {{ written | names }})
select %(source_database)s, v.* from {{ given('v', written.values()) }} as v
