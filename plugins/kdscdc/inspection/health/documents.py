"""Problems between the curated tables and Typesense."""

from collections.abc import Iterator

from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.health.problem import EXAMPLES, Loss, Problem, duration, listed
from kdscdc.inspection.status import Status
from kdscdc.publishing.rejections import newest_rejections


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    pipeline, settings = warehouse.pipeline, warehouse.pipeline.settings
    for name, target in status.targets.items():
        if not (documents := target.documents):
            continue
        if documents.waiting_seconds > settings.max_lag_seconds + settings.schedule_gap_seconds:
            text = f"{documents.unpublished} documents of {name} have waited {duration(documents.waiting_seconds)}."
            step = (
                "See that Typesense is up"
                if settings.typesense_url
                else "Set KDSCDC_TYPESENSE_URL and KDSCDC_TYPESENSE_API_KEY"
            )
            yield Problem(
                True, text, f"{step}. The next run of {pipeline.live_dag_id} sends them.", destinations=[name]
            )
        if documents.rejected and (newest := newest_rejections(warehouse.connection, name, EXAMPLES)):
            masked = pipeline.targets[name].masked
            causes = [f"id {shown(masked(['id'], [each.id]))}: {each.reason.rstrip('.')}" for each, _ in newest]
            yield Problem(
                True,
                f"Typesense rejected {documents.rejected} documents of {name}: {listed(causes, documents.rejected)}.",
                f"Mend the rows at the source, or the fields and then trigger {pipeline.dag_prefix}_reindex. "
                "All are in cdc.rejected_documents.",
                Loss(f"rejected-documents:{name}", max(rejected_at for _, rejected_at in newest)),
                destinations=[name],
            )
