# One image for Airflow's components, the command line and the SQS emulator, at the versions that the tests run on.
FROM python:3.11.14-slim-bookworm

ENV AIRFLOW_HOME=/opt/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/kdscdc/dags \
    KDSCDC_PROJECT_DIR=/opt/kdscdc \
    PYTHONUNBUFFERED=1

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 50000 --create-home airflow \
    && install --directory --owner airflow /opt/airflow /opt/airflow/logs /var/lib/sqs

WORKDIR /opt/kdscdc
COPY --chown=airflow . .
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint requirements.txt ".[celery,demo,kafka,typesense]"

USER airflow
CMD ["kdscdc", "--help"]
