"""How many of a curation's writes were repairs, and which object of a table refused a row."""

from kdscdc.db.migrate import run_script

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    run_script(__file__)
