"""Who did a piece of work: an Airflow run, or a command."""

import uuid
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Run:
    dag_id: str = ""
    """Empty outside Airflow."""
    run_id: str = field(default_factory=lambda: f"command__{uuid.uuid4().hex[:12]}")
