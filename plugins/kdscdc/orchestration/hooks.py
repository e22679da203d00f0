"""The warehouse and the queues, from Airflow's connections. Providers are imported late: DAG parsing needs none."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from airflow.sdk import Connection as AirflowConnection
from airflow.sdk import Variable

from kdscdc.db.connection import CLIENT_DEFAULTS, Connection, prepare, translated_errors
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.intake.transport import Transport
from kdscdc.orchestration.clients import AirflowClients
from kdscdc.source.connection import not_read_yet, prepare_source, unreachable


@contextmanager
def open_warehouse(pipeline: Pipeline) -> Iterator[Warehouse]:
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    with translated_errors():
        hook = PostgresHook(postgres_conn_id=pipeline.file.warehouse)
        hook.connection.extra = json.dumps(CLIENT_DEFAULTS | hook.connection.extra_dejson)
        connection = hook.get_conn()
        if not isinstance(connection, psycopg.Connection):
            raise KdscdcError("PostgresHook gave a psycopg2 connection. Install psycopg 3 and SQLAlchemy 2.")
        with connection:
            yield Warehouse(prepare(connection), pipeline, AirflowClients())


@contextmanager
def open_source(pipeline: Pipeline, queue: str | None = None) -> Iterator[Connection]:
    """The source, through `source_connection`, or through the connection of a queue that is a slot."""
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    connection_id = pipeline.file.queues[queue].connection if queue else pipeline.file.source_connection
    hook = PostgresHook(postgres_conn_id=connection_id)
    if hook.connection.conn_type not in ("postgres", "postgresql"):
        raise not_read_yet(str(hook.connection.conn_type))
    hook.connection.extra = json.dumps(CLIENT_DEFAULTS | {"application_name": "kdscdc"} | hook.connection.extra_dejson)
    try:
        connection = hook.get_conn()
    except psycopg.OperationalError as error:
        raise unreachable(error) from None
    assert isinstance(connection, psycopg.Connection), "open_warehouse has checked the driver"
    with connection:
        yield prepare_source(connection)


def open_transport(pipeline: Pipeline, name: str, patience: float | None = None) -> Transport:
    """Connect to SQS or Kafka. `patience` bounds the wait for a server that does not answer, in seconds."""
    queue = pipeline.file.queues[name]
    if queue.transport == "kafka":
        from kdscdc.intake.kafka import KafkaTransport

        config = _kafka_config(queue.connection)
        group = queue.group or config.get("group.id") or f"kdscdc-{pipeline.name}-{name}"
        topics = queue.topics or ()
        return KafkaTransport(config, group=group, topics=topics, pattern=queue.pattern, timeout_seconds=patience or 10)

    from kdscdc.intake.sqs import SqsTransport

    return SqsTransport(_sqs_client(queue.connection, patience), queue.queue or Variable.get(str(queue.variable)))


def _kafka_config(connection: str) -> dict[str, Any]:
    from kdscdc.intake.kafka_iam import uses_iam, with_iam_login

    config: dict[str, Any] = AirflowConnection.get(connection).extra_dejson
    if not uses_iam(config):
        return config

    from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

    if aws_connection := config.get("aws_conn_id"):
        # For a name that it does not find, the hook would log in as the worker instead.
        AirflowConnection.get(aws_connection)
    return with_iam_login(config, AwsBaseHook(aws_conn_id=aws_connection, client_type="kafka").get_session())


def _sqs_client(connection: str, patience: float | None) -> Any:
    from airflow.providers.amazon.aws.hooks.sqs import SqsHook
    from botocore.config import Config

    from kdscdc.intake.sqs import client_config

    settings = client_config()
    if patience:
        settings = settings.merge(Config(read_timeout=patience, retries={"mode": "standard", "total_max_attempts": 1}))
    # A `config` given to the hook would replace the connection's `config_kwargs`, such as its proxies.
    hook = SqsHook(aws_conn_id=connection)
    # The hook's own client would search the call stack for its user agent, which takes a third of a second.
    return hook.get_session(hook.region_name).client(
        "sqs",
        endpoint_url=hook.conn_config.get_service_endpoint_url("sqs"),
        config=_under_connections(settings, hook.config),
        verify=hook.verify,
    )


def _under_connections(ours: Any, theirs: Any) -> Any:
    """Merge client settings. The connection's win, but for a read timeout that would cut a long poll short."""
    merged = ours.merge(theirs)
    is_too_short = merged.read_timeout is not None and merged.read_timeout < ours.read_timeout
    return merged.merge(type(ours)(read_timeout=ours.read_timeout)) if is_too_short else merged
