"""Which changed keys are of rows that staging did not have before."""

from kdscdc.db.migrate import run_script

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    run_script(__file__)
