"""Writing a new project for the installed package."""

from pathlib import Path
from string import Template

from kdscdc.errors import KdscdcError
from kdscdc.local.drafted_files import drafted_files
from kdscdc.settings import shipped_project
from kdscdc.source.drafting.draft import Draft

LONGEST_PIPELINE_NAME = 20
_STARTER = Path(__file__).with_name("starter")


def write_project(directory: Path, pipeline: str | None) -> list[Path]:
    """Copy the shipped pipelines, or write a starter of this name. Returns the files written."""
    shipped = shipped_project()
    if pipeline is None:
        # Strategies stay in the package, so that an upgrade brings their fixes.
        patterns = ("dags/*.py", "include/pipelines/*.yaml", "include/sql/*/*")
        found = (
            path for pattern in patterns for path in sorted(shipped.glob(pattern)) if path.parent.name != "strategies"
        )
        return _write(directory, {str(path.relative_to(shipped)): _read(path) for path in found})
    check_pipeline_name(pipeline)
    starter = {path.name: Template(_read(path)).substitute(name=pipeline) for path in _STARTER.iterdir()}
    files = {
        f"include/pipelines/{pipeline}.yaml": starter["pipeline.yaml"],
        f"include/sql/{pipeline}/{pipeline}_lines.sql": starter["target.sql"],
        f"include/sql/{pipeline}/{pipeline}_lines.yaml": starter["target.yaml"],
    }
    return _write(directory, _dag_file(pipeline) | files)


def write_drafted_project(directory: Path, draft: Draft) -> list[Path]:
    """Write a pipeline for a source's tables and views. Returns the files written."""
    written = _write(directory, _dag_file(draft.name) | drafted_files(draft))
    (directory / "include" / "sql" / draft.name).mkdir(parents=True, exist_ok=True)
    return written


def check_pipeline_name(pipeline: str) -> None:
    if not (pipeline.isascii() and pipeline.isidentifier() and len(pipeline) <= LONGEST_PIPELINE_NAME):
        raise KdscdcError(f"{pipeline!r} is no pipeline name. Use at most 20 letters, digits and underscores.")


def _dag_file(pipeline: str) -> dict[str, str]:
    return {f"dags/{pipeline}.py": _read(shipped_project() / "dags" / "kds.py")}


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _write(directory: Path, files: dict[str, str]) -> list[Path]:
    if existing := [name for name in files if (directory / name).exists()]:
        raise KdscdcError(f"{directory / existing[0]} exists already, so nothing was written.")
    settings = _read(shipped_project() / "airflow_settings.yaml")
    shared = {"airflow_settings.yaml": settings, ".gitignore": ".env\n.kdscdc/\n"}
    files = files | {name: text for name, text in shared.items() if not (directory / name).exists()}
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return [directory / name for name in files]
