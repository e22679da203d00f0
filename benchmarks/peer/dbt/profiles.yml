kitchen:
  target: benchmark
  outputs:
    benchmark:
      type: postgres
      threads: 2
      host: "{{ env_var('PEER_HOST') }}"
      port: "{{ env_var('PEER_PORT', '5432') | int }}"
      user: "{{ env_var('PEER_USER') }}"
      password: "{{ env_var('PEER_PASSWORD', '') }}"
      dbname: "{{ env_var('PEER_DBNAME') }}"
      schema: "{{ env_var('PEER_SCHEMA') }}"
