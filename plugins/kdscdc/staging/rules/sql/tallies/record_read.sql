insert into cdc.bag_reads
values (
    %(pipeline)s, %(table)s, %(source_database)s,
    %(sees_all_before)s, %(sees_none_after)s, %(next_transaction)s, %(open_transactions)s
)
on conflict (pipeline, table_name, source_database) do update set
    sees_all_before = excluded.sees_all_before,
    sees_none_after = excluded.sees_none_after,
    next_transaction = excluded.next_transaction,
    open_transactions = excluded.open_transactions
