select p.id, p.tenant_id, count(r.id) as results
from patients p
left join visits v on v.patient_id = p.id
left join samples s on (s.patient, s.visit_no) = (v.patient_id, v.no)
left join results r on r."Sample Code" = s.code
group by p.id, p.tenant_id
