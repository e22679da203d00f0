"""The time as of which each target that reads the clock is computed."""

from kdscdc.db.migrate import run_script

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    run_script(__file__)
