"""When the source's catalog was last looked at, and the tables that were declared since."""

from kdscdc.db.migrate import run_script

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    run_script(__file__)
