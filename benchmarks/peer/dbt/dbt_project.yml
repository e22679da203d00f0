name: kitchen
profile: kitchen

flags:
  send_anonymous_usage_stats: false
  partial_parse: true

vars:
  source_database: kds

# A pre-hook deletes the touched keys in the model's transaction, and the model appends what they yield now.
# The built-in delete+insert would keep a key that no longer yields a row.
models:
  kitchen:
    +materialized: incremental
    +incremental_strategy: append
