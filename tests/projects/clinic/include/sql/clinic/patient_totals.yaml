strategy: merge
key: id
changed_keys:
  - from: patients.id
  - from: visits.patient_id
  - from: samples.patient
  - from: results.Sample Code
    through:
      - {match: samples.code, take: [patient, visit_no]}
      - {match: [visits.patient_id, visits.no], take: patient_id}
