# Connections, pools and variables, in the Astro CLI's format. `kdscdc up` loads them into its Airflow, and fills in
# the addresses and passwords of the services that it starts. Keep secrets out of this file.
airflow:
  connections:
    - conn_id: kdscdc_warehouse
      conn_type: postgres
    - conn_id: kdscdc_sqs
      conn_type: aws
    - conn_id: kdscdc_kafka
      conn_type: kafka
      conn_extra:
        bootstrap.servers: 127.0.0.1:9092
  pools:
    - pool_name: kdscdc_recovery
      pool_slot: 2
      pool_description: Refresh, replay and maintenance, so that they never take every worker from live runs
  variables:
    - variable_name: kds_queue
      variable_value: kds-cdc
