"""Since when a search has had only the changed rows to look at."""

from kdscdc.db.migrate import run_script

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    run_script(__file__)
