{# Each target's table, with the fields of `Fitted`. An edition that has not passed its trial is not to run. #}
select
    name,
    fingerprint,
    definition,
    array(select jsonb_array_elements(layout -> 'columns') ->> 0),
    array(select jsonb_array_elements_text(nullif(layout -> 'partition', 'null'))),
    (layout -> 'documents')::boolean,
    case when not on_trial then source end
from cdc.targets
where pipeline = %(pipeline)s and name = any(%(names)s)
order by name
