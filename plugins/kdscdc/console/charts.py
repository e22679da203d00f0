"""The geometry of the charts. templates/chart.html draws it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from kdscdc.inspection.batches import TimeSlot
from kdscdc.inspection.updates import Updates

WIDTH, HEIGHT = 600, 190
LEFT, RIGHT, TOP, BOTTOM = 52, 584, 10, 166
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1), ("milliseconds", 0.001))


@dataclass(frozen=True)
class Span:
    label: str
    step: timedelta
    intervals: int
    tick: timedelta


@dataclass(frozen=True)
class Bar:
    x: float
    """Its middle."""
    ys: list[float | None]
    """One for each series."""
    title: str


@dataclass(frozen=True)
class Chart:
    unit: str
    columns: list[Bar]
    column_width: float
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    is_empty: bool

    def line(self, series: int) -> str:
        """An SVG path, broken where there is no value."""
        steps, drawing = [], False
        for column in self.columns:
            if (y := column.ys[series]) is not None:
                steps.append(f"L{column.x},{y}" if drawing else f"M{column.x},{y}")
            drawing = y is not None
        return "".join(steps)

    def dots(self, series: int) -> str:
        """An SVG path with a dot for each value."""
        return "".join(f"M{each.x},{each.ys[series]}h0" for each in self.columns if each.ys[series] is not None)


def throughput(traffic: Sequence[TimeSlot], span: Span) -> Chart:
    minutes = span.step / timedelta(minutes=1)
    rates = [each.messages / minutes or None for each in traffic]
    return _chart([each.start for each in traffic], span, "messages a minute", {"": rates})


def lag(intervals: Sequence[TimeSlot | Updates], span: Span) -> Chart:
    return _durations({each.start: (each.worst_lag_seconds, each.mean_lag_seconds) for each in intervals}, span)


def cost(intervals: Sequence[Updates], span: Span) -> Chart:
    return _durations({each.start: (each.worst_seconds, each.mean_seconds) for each in intervals}, span)


def _durations(seconds: Mapping[datetime, tuple[float | None, float | None]], span: Span) -> Chart:
    """A chart of each interval's worst and mean duration, in the unit that suits them."""
    longest = max(worst or 0 for worst, _ in seconds.values())
    unit, size = next((each for each in _UNITS if longest >= 3 * each[1]), ("seconds", 1))

    def scaled(value: float | None) -> float | None:
        return None if value is None else value / size

    series = {
        "worst ": [scaled(worst) for worst, _ in seconds.values()],
        "mean ": [scaled(mean) for _, mean in seconds.values()],
    }
    return _chart(list(seconds), span, unit, series)


def _chart(starts: Sequence[datetime], span: Span, unit: str, series: dict[str, list[float | None]]) -> Chart:
    values = [value for each in series.values() for value in each if value is not None]
    ticks = _round_ticks(max(values, default=0) or 1)
    width = (RIGHT - LEFT) / len(starts)

    def y_of(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / ticks[-1], 1)

    columns, x_ticks = [], []
    for index, start in enumerate(starts):
        here = {name: each[index] for name, each in series.items()}
        figures = ", ".join(f"{name}{_figure(value)}" for name, value in here.items() if value is not None)
        title = f"{start:%d %b %H:%M} UTC: {f'{figures} {unit}' if figures else 'none'}"
        ys = [None if value is None else y_of(value) for value in here.values()]
        columns.append(Bar(round(LEFT + (index + 0.5) * width, 1), ys, title))
        if start.timestamp() % span.tick.total_seconds() == 0:
            x_ticks.append((round(LEFT + index * width, 1), f"{start:{'%d %b' if span.tick.days else '%H:%M'}}"))
    return Chart(unit, columns, round(width, 2), x_ticks, [(y_of(tick), _short(tick)) for tick in ticks], not values)


def _round_ticks(highest: float) -> list[float]:
    """Ticks from zero to at least `highest`, in at most five steps of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 5 >= highest)
    return [step * number for number in range(math.ceil(highest / step) + 1)]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _short(value: float) -> str:
    suffix, size = next((each for each in (("M", 1e6), ("k", 1e3)) if value >= each[1]), ("", 1))
    return f"{value / size:g}{suffix}"
