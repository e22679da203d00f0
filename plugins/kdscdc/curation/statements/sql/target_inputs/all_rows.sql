with {{ inputs }}_all as not materialized (
{{ select }}
)

select {{ target.columns | names }} from _all
