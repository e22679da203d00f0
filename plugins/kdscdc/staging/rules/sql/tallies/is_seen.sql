{# Whether the read `r` has seen the change `c`. Transaction ids have 32 bits, and go round in a circle. #}
(
    c.commit_time < r.sees_all_before
    or c.commit_time <= r.sees_none_after
        and (r.next_transaction - c.transaction_id) & 4294967295 between 1 and 2147483647
        and c.transaction_id <> all(r.open_transactions)
)
