"""Writing a new project for the installed package."""

from pathlib import Path
from string import Template

from kdscdc.errors import KdscdcError
from kdscdc.settings import shipped_project

_STARTER = Path(__file__).with_name("starter")


def write_project(directory: Path, pipeline: str | None) -> list[Path]:
    """Copy the shipped pipelines, or write a starter of this name. Returns the files written."""
    shipped = shipped_project()

    def read(path: Path) -> str:
        return path.read_text(encoding="utf-8")

    if pipeline is None:
        # Strategies stay in the package, so that an upgrade brings their fixes.
        patterns = ("dags/*.py", "include/pipelines/*.yaml", "include/sql/*/*")
        found = (
            path for pattern in patterns for path in sorted(shipped.glob(pattern)) if path.parent.name != "strategies"
        )
        files = {str(path.relative_to(shipped)): read(path) for path in found}
    elif pipeline.isascii() and pipeline.isidentifier() and len(pipeline) <= 20:
        starter = {path.name: Template(read(path)).substitute(name=pipeline) for path in _STARTER.iterdir()}
        files = {
            f"dags/{pipeline}.py": read(shipped / "dags" / "kds.py"),
            f"include/pipelines/{pipeline}.yaml": starter["pipeline.yaml"],
            f"include/sql/{pipeline}/{pipeline}_lines.sql": starter["target.sql"],
            f"include/sql/{pipeline}/{pipeline}_lines.yaml": starter["target.yaml"],
        }
    else:
        raise KdscdcError(f"{pipeline!r} is no pipeline name. Use at most 20 letters, digits and underscores.")
    if existing := [name for name in files if (directory / name).exists()]:
        raise KdscdcError(f"{directory / existing[0]} exists already, so nothing was written.")
    shared = {"airflow_settings.yaml": read(shipped / "airflow_settings.yaml"), ".gitignore": ".env\n.kdscdc/\n"}
    files |= {name: text for name, text in shared.items() if not (directory / name).exists()}
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return [directory / name for name in files]
