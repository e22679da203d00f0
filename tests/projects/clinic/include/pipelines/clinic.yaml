description: A third schema, three hops deep, with integer tenants, no mapping, and composite and text keys.
queues:
  changes: {transport: sqs, connection: kdscdc_sqs, queue: clinic-cdc}

tables:
  results:
    key: id
    route: {parent: samples, link: Sample Code}
    columns: {id: bigint, Sample Code: text, analyte: text, value: double precision}

  samples:
    key: code
    route: {parent: visits, link: [patient, visit_no]}
    columns: {code: varchar(20), patient: integer, visit_no: smallint}

  visits:
    key: [patient_id, no]
    route: {parent: patients, link: patient_id}
    columns: {patient_id: bigint, no: smallint, day: date}

  patients:
    source: care.Patient
    key: id
    route: {tenant: practiceId}
    columns: {id: bigint, practiceId: integer}

  analytes:
    key: name
    columns: {name: text, unit: text}
