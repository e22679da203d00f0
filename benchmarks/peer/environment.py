"""The peer's virtual environment: dbt and Airflow do not agree on their dependencies."""

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
DIRECTORY = Path(__file__).resolve().parents[1] / ".work" / "peer-venv"


def peer_python() -> Path:
    """The environment's interpreter. It is made on first use, and again when the pins change."""
    python, installed = DIRECTORY / "bin" / "python", DIRECTORY / "installed.txt"
    pins = REQUIREMENTS.read_text()
    if not (python.exists() and installed.exists() and installed.read_text() == pins):
        print(f"Installing dlt and dbt in {DIRECTORY}", file=sys.stderr)
        venv.create(DIRECTORY, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS], check=True)
        installed.write_text(pins)
    return python
