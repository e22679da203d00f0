"""Find an installed PostgreSQL server. Standard library only: the Makefile runs this file to ask for one."""

import os
import re
import subprocess
import sys
from pathlib import Path

OLDEST_VERSION = 15
PACKAGE_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def installed_servers() -> dict[int, Path]:
    """The folder of each usable major version. Of two with one version, a system package wins over PATH."""
    folders = [Path(folder) for folder in reversed(os.get_exec_path())]
    # Any account can run a package's binaries, which matters to root. Those on PATH may lie in a private home.
    folders += [folder for pattern in PACKAGE_FOLDERS for folder in Path("/").glob(pattern)]
    versions = ((_major_version(folder), folder.absolute()) for folder in folders)
    return {version: folder for version, folder in versions if version >= OLDEST_VERSION}


def _major_version(folder: Path) -> int:
    if not all(os.access(folder / name, os.X_OK) for name in ("initdb", "postgres")):
        return 0
    answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, check=False)
    match = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(match[1]) if match else 0


if __name__ == "__main__":
    sys.exit(0 if installed_servers() else 1)
