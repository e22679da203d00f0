"""Problems between the curated tables and Redshift."""

from collections.abc import Iterator
from functools import partial

from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.commands import command
from kdscdc.inspection.health.problem import EXAMPLES, Loss, Problem, duration, listed
from kdscdc.inspection.status import Status
from kdscdc.publishing.redshift import set_aside


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    pipeline, settings = warehouse.pipeline, warehouse.pipeline.settings
    reevaluate = command("reevaluate", pipeline=pipeline.name)
    again = f"The next run of {pipeline.live_dag_id} ships them, and so does {reevaluate}."
    for name, target in status.targets.items():
        if not (backlog := target.redshift):
            continue
        if backlog.error:
            text = f"{backlog.unpublished} rows of {name} could not be shipped. {backlog.error}"
            yield Problem(True, text, again, destinations=[name])
        elif backlog.waiting_seconds > settings.max_lag_seconds + settings.schedule_gap_seconds:
            text = f"{backlog.unpublished} rows of {name} have waited {duration(backlog.waiting_seconds)} for Redshift."
            yield Problem(True, text, again, destinations=[name])
        elif backlog.is_loading and backlog.unpublished:
            text = (
                f"{name} is being loaded into Redshift, with {backlog.unpublished} rows to go. "
                "Until then its table there can lack rows, and lacks any column that is new or has a new type."
            )
            yield Problem(False, text, again, destinations=[name])
        if backlog.rejected and (newest := set_aside.newest(warehouse.connection, name, EXAMPLES)):
            masked = partial(pipeline.targets[name].masked, pipeline.targets[name].key)
            named = [f"key {shown(masked(each.key))} of {each.source_database}: {each.reason}" for each, _ in newest]
            yield Problem(
                True,
                f"Redshift cannot hold {backlog.rejected} rows of {name}, and lacks them: "
                f"{listed(named, backlog.rejected)}.",
                "Mend the rows at the source, or have the SELECT round, shorten or leave out that value. "
                "All are in cdc.redshift_set_aside.",
                Loss(f"redshift-rows:{name}", max(set_aside_at for _, set_aside_at in newest)),
                destinations=[name],
            )
