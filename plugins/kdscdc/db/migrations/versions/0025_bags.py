"""The changes that were counted for each table with no key, and the read that they are counted from."""

from kdscdc.db.migrate import run_script

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    run_script(__file__)
