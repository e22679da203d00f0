name: bakery
profile: tests
flags:
  send_anonymous_usage_stats: false
models:
  bakery:
    staging: {+materialized: view}
    marts: {+materialized: table}
