"""What lets a target's table follow its old SELECT while an edit is built beside it."""

from kdscdc.db.migrate import run_script

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    run_script(__file__)
