"""Which destination a target has. A new kind is added here."""

from collections.abc import Iterable, Sequence

from kdscdc.db.editions import editions_of
from kdscdc.db.warehouse import Clients, Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.publishing import publications, rejections
from kdscdc.publishing.destination import Backlog, Destination
from kdscdc.publishing.publish import Sent
from kdscdc.publishing.redshift import leftovers
from kdscdc.publishing.redshift.clients import SettingsClients
from kdscdc.publishing.redshift.destination import RedshiftDestination
from kdscdc.publishing.redshift.following import stop_following_undeclared
from kdscdc.publishing.search import SearchDestination


class Withheld:
    """Stands in for the destination of an edited target that has nothing to publish until the edit is applied."""

    name = "nowhere"
    unit = "rows"

    def has_work(self) -> bool:
        return False

    def is_stale(self) -> bool:
        return False

    def backlog(self) -> Backlog:
        return Backlog(0, 0, 0, None)

    def publish(self, wait: float | None = None, seconds: float | None = None) -> Sent:
        return Sent()

    def compare(self, tenants: Sequence[str] | None) -> None:
        return None

    def repair(self, tenants: Sequence[str] | None) -> None:
        return None


def destination_of(warehouse: Warehouse, target: Target) -> Destination:
    """The destination of a target that is published. Until an edit is applied, it is that of the old edition."""
    editions = editions_of(warehouse)
    if target.name in editions.edited:
        old = editions.running.targets.get(target.name)
        if not (old and old.is_published):
            return Withheld()
        target = old
    if target.collection:
        return SearchDestination(warehouse, target)
    return RedshiftDestination(warehouse.connection, target, _clients(warehouse))


def forget_unpublished(warehouse: Warehouse, dropped: Iterable[str] = ()) -> None:
    """Forget what is kept for the targets that are no longer published, or whose table was `dropped`."""
    for target in dropped:
        publications.forget_target(warehouse.connection, target)
        rejections.forget_target(warehouse.connection, target)
    stop_following_undeclared(warehouse)


def remove_left_files(warehouse: Warehouse) -> None:
    """Remove a killed task's files, where no publishing will come again to remove them."""
    for place in leftovers.former_places(warehouse):
        leftovers.empty_folder(warehouse.connection, _clients(warehouse), warehouse.pipeline.name, place)


def unreached_copies(warehouse: Warehouse) -> list[str]:
    """Names the copies of the pipeline's rows that publishing has left behind, once their files are removed."""
    return sorted(set(leftovers.remove_leftovers(warehouse, _clients(warehouse))))


def _clients(warehouse: Warehouse) -> Clients:
    return warehouse.clients or SettingsClients(warehouse.pipeline.settings)
