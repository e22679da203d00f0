"""What is known of each pipeline's replication slot."""

from kdscdc.db.migrate import run_script

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    run_script(__file__)
