# Airflow on Celery. `python3 deploy/write_env.py` writes the secrets. See docs/how-to/deploy.md#docker-compose.

# tests/acceptance/test_celery.py kills a worker under these values.
x-celery-tuning: &celery-tuning
  AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.2"
  # A continuous DAG waits for a dead worker's running task for this long,
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "30"
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL: "5"
  # and for a task that it had taken but not begun for this long.
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "60"
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL: "10"
  # The scheduler does the recovering. Redis must not hand out a long refresh a second time.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "172800"
  AIRFLOW__CELERY__OPERATION_TIMEOUT: "10"
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "8"
  # Otherwise the scheduler starts a pool of processes whenever it sends several tasks.
  AIRFLOW__CELERY__SYNC_PARALLELISM: "1"
  # Tasks are forks of the worker, so what it has imported costs them nothing.
  AIRFLOW__CELERY__EXTRA_CELERY_CONFIG: >-
    {"imports": ["airflow.sdk.execution_time.task_runner", "airflow.dag_processing.dagbag",
    "airflow.providers.postgres.hooks.postgres", "airflow.providers.amazon.aws.hooks.sqs",
    "airflow.providers.amazon.aws.hooks.s3", "kdscdc.orchestration.dags"]}
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "30"

x-airflow-environment: &airflow-environment
  <<: *celery-tuning
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
  AIRFLOW__CORE__MAX_TEMPLATED_FIELD_LENGTH: "32768"
  AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run python3 deploy/write_env.py}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run python3 deploy/write_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run python3 deploy/write_env.py}
  # Under psycopg 3, Airflow's query for dependencies fails, and with it every asset's page.
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${METADATA_PASSWORD:?run python3 deploy/write_env.py}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run python3 deploy/write_env.py}@redis:6379/0
  AWS_EC2_METADATA_DISABLED: "true"
  KDSCDC_DATABASE_URL: postgresql://kdscdc:${WAREHOUSE_PASSWORD:?run python3 deploy/write_env.py}@postgres:5432/warehouse
  KDSCDC_TYPESENSE_URL: ${KDSCDC_TYPESENSE_URL:-}
  KDSCDC_TYPESENSE_API_KEY: ${KDSCDC_TYPESENSE_API_KEY:?run python3 deploy/write_env.py}
  KDSCDC_REDSHIFT_URL: ${KDSCDC_REDSHIFT_URL:-}
  KDSCDC_SCHEDULE: ${KDSCDC_SCHEDULE:-}
  KDSCDC_POLL_SECONDS: ${KDSCDC_POLL_SECONDS:-}
  KDSCDC_RETENTION_DAYS: ${KDSCDC_RETENTION_DAYS:-}
  KDSCDC_UNRESOLVED_DAYS: ${KDSCDC_UNRESOLVED_DAYS:-}
  KDSCDC_MAX_LAG_SECONDS: ${KDSCDC_MAX_LAG_SECONDS:-}
  KDSCDC_DECIMAL_HANDLING_MODE: ${KDSCDC_DECIMAL_HANDLING_MODE:-}
  KDSCDC_TIME_PRECISION_MODE: ${KDSCDC_TIME_PRECISION_MODE:-}
  KDSCDC_BINARY_HANDLING_MODE: ${KDSCDC_BINARY_HANDLING_MODE:-}

x-airflow: &airflow
  build: .
  init: true
  restart: unless-stopped
  environment: *airflow-environment
  # For variables that are not listed above, such as AWS's keys.
  env_file: [{path: airflow.env, required: false}]
  volumes:
    - logs:/opt/airflow/logs

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

# These probes load Airflow or a JVM, which takes seconds.
x-slow-probe: &slow-probe
  interval: 30s
  timeout: 30s
  retries: 4
  start_period: 120s

services:
  postgres:
    image: postgres:17.7-bookworm
    restart: unless-stopped
    command: postgres -c max_connections=300
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python3 deploy/write_env.py}
      METADATA_PASSWORD: ${METADATA_PASSWORD:?run python3 deploy/write_env.py}
      WAREHOUSE_PASSWORD: ${WAREHOUSE_PASSWORD:?run python3 deploy/write_env.py}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *probe
      # Over TCP, because the server that runs databases.sql already answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  redis:
    image: redis:7.2.12-bookworm
    restart: unless-stopped
    user: redis
    # Nothing is saved: the scheduler sends a lost task again.
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run python3 deploy/write_env.py}
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  sqs:
    build: .
    init: true
    restart: unless-stopped
    command: python -m ministack
    working_dir: /var/lib/sqs
    # Queues live in memory, and are saved at an orderly stop.
    stop_grace_period: 30s
    environment:
      BIND_HOST: 0.0.0.0
      GATEWAY_PORT: "4566"
      SERVICES: sqs
      SFTP_ENABLED: "0"
      IOT_MTLS_ENABLED: "0"
      LOG_LEVEL: WARNING
      PERSIST_STATE: "1"
      STATE_DIR: /var/lib/sqs
      AWS_EC2_METADATA_DISABLED: "true"
    ports:
      - 127.0.0.1:${SQS_PORT:-4566}:4566
    volumes:
      - sqs:/var/lib/sqs
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4566/_ministack/health').raise_for_status()"]

  migrate:
    <<: *airflow
    restart: "no"
    # Airflow rebuilds, so that one broken target does not keep the stack from starting.
    command: [sh, -c, airflow db migrate && kdscdc db upgrade --no-rebuild]
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    # Airflow's own login reads passwords only from a file.
    command:
      - sh
      - -c
      - |
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > "$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
        exec airflow api-server
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run python3 deploy/write_env.py}
    ports:
      - 127.0.0.1:${AIRFLOW_PORT:-8080}:8080
    healthcheck:
      <<: *probe
      start_period: 120s
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/api/v2/monitor/health').raise_for_status()"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  configure:
    <<: *airflow
    restart: "no"
    command: python deploy/configure.py http://api-server:8080 http://sqs:4566 kafka:19092
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run python3 deploy/write_env.py}
    depends_on:
      api-server: {condition: service_healthy}
      sqs: {condition: service_healthy}

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *slow-probe
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]
    depends_on:
      migrate: {condition: service_completed_successfully}

  scheduler:
    <<: *airflow
    command: airflow scheduler
    healthcheck:
      <<: *slow-probe
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]
    depends_on:
      configure: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  worker:
    <<: *airflow
    command: airflow celery worker
    deploy:
      replicas: ${WORKERS:-2}
    # Time for a long poll to end. A task that takes longer is safe to kill.
    stop_grace_period: 60s
    healthcheck:
      <<: *slow-probe
      test:
        - CMD-SHELL
        - >-
          celery --app airflow.providers.celery.executors.celery_executor.app
          inspect ping --timeout 10 --destination "celery@$$(hostname)"
    depends_on:
      api-server: {condition: service_healthy}
      redis: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.1.1
    profiles: [search]
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      # A broker tells its clients where to connect, and that differs inside and outside the network.
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *slow-probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  typesense:
    image: typesense/typesense:30.2
    profiles: [search]
    restart: unless-stopped
    environment:
      TYPESENSE_DATA_DIR: /data
      TYPESENSE_API_KEY: ${KDSCDC_TYPESENSE_API_KEY:?run python3 deploy/write_env.py}
    ports:
      - 127.0.0.1:${TYPESENSE_PORT:-8108}:8108
    volumes:
      - typesense:/data
    healthcheck:
      <<: *probe
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/8108; printf 'GET /health HTTP/1.0\r\n\r\n' >&3; grep -q '"ok":true' <&3

volumes:
  kafka:
  logs:
  postgres:
  sqs:
  typesense:
