"""What this process does while PostgreSQL writes some rows, so that neither waits long for the other."""

from collections.abc import Iterator, Mapping

from more_itertools import sliced

from kdscdc.db.meanwhile import Work
from kdscdc.debezium.event import Event
from kdscdc.debezium.places import Place
from kdscdc.staging.apply import Prepared, TableStep
from kdscdc.staging.events import BatchEvents

_FREED_TOGETHER = 1000


class Lookahead:
    """It gets the next tables ready, and after the last it does the work `for_the_end`."""

    def __init__(self, events: BatchEvents, for_the_end: Work, frees_content: bool) -> None:
        """If nothing needs the content of applied events, it `frees_content`. That would otherwise delay the commit."""
        self._events, self._for_the_end, self._frees_content = events, for_the_end, frees_content
        self._getting_ready: Work = iter(())
        self._ready: dict[Place, Prepared] = {}
        self._to_free: list[list[Event]] = []

    def ready(self, steps: Mapping[Place, TableStep]) -> Iterator[tuple[TableStep, Prepared]]:
        """Each step in turn, with its events."""
        self._getting_ready = self._get_ready(steps)
        for place, step in steps.items():
            while place not in self._ready:
                next(self._getting_ready)
            yield step, self._ready.pop(place)
            if self._frees_content:
                self._to_free += sliced(self._events.of(place), _FREED_TOGETHER)
        # The steps refer back to this. With the cycle broken, the events go without the garbage collector.
        self._getting_ready = iter(())

    def work(self) -> Work:
        # `yield from` would close the lasting work when this is dropped half done.
        for lasting in (self._getting_ready, self._for_the_end):
            for _ in lasting:
                yield
        while self._to_free:
            for event in self._to_free.pop():
                event.values, event.block = (), None
            yield

    def _get_ready(self, steps: Mapping[Place, TableStep]) -> Work:
        for place, step in steps.items():
            yield from self._events.decode(place)
            self._ready[place] = prepared = step.prepare(self._events.of(place))
            yield
            # Its content may be freed once it is applied, but by then the history is bound.
            prepared.bind_history()
            yield
