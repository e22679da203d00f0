select r.id, r.tenant_id, r.value, a.unit
from results r
left join analytes a on a.name = r.analyte
