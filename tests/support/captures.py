"""Real Debezium captures, with the source database's own answer for each output."""

import gzip
import json
from pathlib import Path

CAPTURES = Path(__file__).parents[1] / "captures"
KITCHEN_CAPTURES = sorted(path.parent for path in CAPTURES.glob("kds/*/events.jsonl.gz"))
KITCHEN = CAPTURES / "kds" / "pg_default"
CATALOG = CAPTURES / "catalog" / "pg_default"


def lines(path):
    data = path.read_bytes()
    return [line for line in (gzip.decompress(data) if path.suffix == ".gz" else data).split(b"\n") if line]


def kafka_records(capture=CATALOG):
    return [json.loads(line) for line in lines(capture / "records.jsonl.gz")]


def bodies(capture):
    if (capture / "events.jsonl.gz").exists():
        return lines(capture / "events.jsonl.gz")
    return [(record["value"] or "").encode() for record in kafka_records(capture)]


def settings_of(capture):
    """The settings that follow from the connector's."""
    properties = dict(line.partition("=")[::2] for line in (capture / "connector.properties").read_text().splitlines())
    return {name.replace(".", "_"): value for name, value in properties.items() if name.endswith("handling.mode")}


def differences(connection, capture):
    """For each curated table that differs from the source's answer, how many rows it lacks and has too many."""
    found = {}
    for answer in sorted((capture / "expected").glob("*.csv")):
        data = answer.read_bytes()
        ours = f"select {data.splitlines()[0].decode()} from curated.{answer.stem}"
        with connection.transaction(force_rollback=True):
            connection.execute(f"create temporary table answer as {ours} limit 0")
            with connection.cursor().copy("copy answer from stdin csv header") as copy:
                copy.write(data)
            lacking = connection.execute(f"table answer except all {ours}").rowcount
            surplus = connection.execute(f"{ours} except all table answer").rowcount
        if lacking or surplus:
            found[answer.stem] = (lacking, surplus)
    return found
