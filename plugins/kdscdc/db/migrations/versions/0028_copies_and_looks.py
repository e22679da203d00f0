"""The drift that was found in a target's published copy, and when the source's catalog was last looked at."""

from kdscdc.db.migrate import run_script

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    run_script(__file__)
