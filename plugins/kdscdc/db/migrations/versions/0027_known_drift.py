"""The drift that a comparison of a target has found, and that nothing has repaired since."""

from kdscdc.db.migrate import run_script

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    run_script(__file__)
