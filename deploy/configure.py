"""Creates the emulator's queues, and loads airflow_settings.yaml into Airflow with the containers' addresses."""

import os

import boto3
import typer

from kdscdc.declarations.pipeline import load_pipelines
from kdscdc.local.addresses import emulator_fields, warehouse_fields
from kdscdc.local.airflow_client import AirflowClient
from kdscdc.local.airflow_settings import Connection, read_airflow_settings
from kdscdc.local.emulator import DUMMY_KEY, REGION
from kdscdc.settings import load_settings


def with_broker(connection: Connection, broker: str) -> Connection:
    """In a container, a broker on loopback can only mean the one of the compose file."""
    if not str(connection.extra.get("bootstrap.servers")).startswith(("127.0.0.1:", "localhost:")):
        return connection
    return connection.model_copy(update={"extra": connection.extra | {"bootstrap.servers": broker}})


def configure(airflow_url: str, sqs_url: str, broker: str) -> None:
    settings = load_settings()
    entries = read_airflow_settings(settings.project_dir)

    sqs = boto3.Session(DUMMY_KEY, DUMMY_KEY, region_name=REGION).client("sqs", endpoint_url=sqs_url)
    declared = [queue.queue for pipeline in load_pipelines(settings) for queue in pipeline.file.queues.values()]
    for name in (*entries.queue_names(), *(each for each in declared if each and "/" not in each)):
        sqs.create_queue(QueueName=name, Attributes={"FifoQueue": "true"} if name.endswith(".fifo") else {})

    warehouse = warehouse_fields(os.environ["KDSCDC_DATABASE_URL"], with_libpq_variables=False)
    entries = entries.filled(warehouse, emulator_fields(sqs_url), queue_url=None)
    entries = entries.model_copy(update={"connections": [with_broker(each, broker) for each in entries.connections]})
    entries.load_into(AirflowClient(airflow_url, "admin", os.environ["ADMIN_PASSWORD"]))
    print("The queues, connections, pools and variables are in place.")


if __name__ == "__main__":
    typer.run(configure)
