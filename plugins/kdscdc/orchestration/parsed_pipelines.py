"""A pipeline, parsed once for each state of its files. Every task loads it, and SELECTs are slow to analyse."""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import sqlglot

import kdscdc
from kdscdc.db.garbage import collector_paused
from kdscdc.declarations.dbt.project import are_unchanged
from kdscdc.declarations.files import files_under
from kdscdc.declarations.pipeline import Pipeline, load_pipeline
from kdscdc.settings import Settings

logger = logging.getLogger(__name__)

_PARSING_CODE = ("declarations", "lineage", "formats", "events")


@collector_paused()
def parsed_pipeline(name: str, settings: Settings, cache: Path) -> Pipeline:
    """The pipeline as `load_pipeline` gives it. The folder `cache` keeps the result, and may be lost or read-only."""
    file, state = cache / f"{name}.pickle", _state_of_files(name, settings)
    if (found := _read(file, state)) and are_unchanged(found.dbt_files):
        return replace(found, settings=settings)
    pipeline = load_pipeline(name, settings)
    # A file that was edited meanwhile may have been parsed in either state.
    if state == _state_of_files(name, settings):
        _write(file, state, pipeline)
    return pipeline


def _state_of_files(name: str, settings: Settings) -> bytes:
    """A digest of all that the result depends on. Contents count, because a deployment may keep a file's old time."""
    include, package = settings.project_dir / "include", Path(kdscdc.__file__).parent
    files = [include / "pipelines" / f"{name}.yaml"]
    files += [file for folder in (name, "strategies") for file in files_under(include / "sql" / folder)]
    files += [file for folder in _PARSING_CODE for file in (package / folder).rglob("*.py")]
    digest = hashlib.sha256(f"{sys.version} {sqlglot.__version__}".encode())  # type: ignore[attr-defined]
    for file in sorted(files):
        try:
            content = file.read_bytes()
        except OSError:
            content = None
        digest.update(pickle.dumps((str(file), content)))
    return digest.digest()


def _read(file: Path, state: bytes) -> Pipeline | None:
    try:
        with file.open("rb") as stored:
            # Loading a pickle runs code, so it must be this user's own.
            if os.fstat(stored.fileno()).st_uid == os.geteuid() and stored.read(len(state)) == state:
                pipeline: Pipeline = pickle.load(stored)
                return pipeline
    except FileNotFoundError:
        pass
    except Exception as error:
        logger.info("%s is of no use, so the pipeline is parsed again: %r", file, error)
    return None


def _write(file: Path, state: bytes, pipeline: Pipeline) -> None:
    # Settings hold secrets.
    content = state + pickle.dumps(replace(pipeline, settings=None))  # type: ignore[arg-type]
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.touch(mode=0o600)
            draft.write_bytes(content)
            draft.replace(file)
    except OSError as error:
        logger.info("Each task parses the pipeline again, because %s cannot be written: %s", file, error)
