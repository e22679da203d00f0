"""How long the oldest change had waited at each curation."""

from kdscdc.db.migrate import run_script

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    run_script(__file__)
