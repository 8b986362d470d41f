"""A recorded series of the host's metrics."""

from datetime import UTC, datetime
from math import isnan
from operator import attrgetter

from beeids.collect.files import name_of
from beeids.collect.tables import Row, parse_number, quoted, read_rows
from beeids.errors import BeeidsError
from beeids.events.load import Load

MOST_METRICS = 200

_EPOCH_SECONDS = 1e8, 1e10  # from 1973 to 2286; a thousand times that is milliseconds


def read_series(path: str) -> list[Load]:
    """Return the samples in order of time. An empty cell is a reading that was missed."""
    rows, name = read_rows(path), name_of(path)
    header = next(rows).cells
    names = list(map(str.lower, header))
    if not 1 < len(set(names)) == len(names) <= MOST_METRICS + 1 or _time(header[0]):
        raise BeeidsError(
            f"{name} needs a header: `timestamp`, and then a name of its own for each metric, "
            f"up to {MOST_METRICS}."
        )
    clock = names.index("timestamp") if "timestamp" in names else 0
    series = sorted((_sample(row, names, clock, name) for row in rows), key=attrgetter("time"))
    if not series:
        raise BeeidsError(f"{name} has a header and no samples.")
    return series


def _sample(row: Row, names: list[str], clock: int, name: str) -> Load:
    cells = dict(zip(names, row.cells, strict=True))
    stamp = cells.pop(names[clock])
    if (time := _time(stamp)) is None:
        raise BeeidsError(
            f"{name}, line {row.line}: {quoted(stamp)} is not a time. "
            "Write it as 2026-01-31 23:59:00, or in seconds since 1970."
        )
    values = {}
    for metric, cell in cells.items():
        if (value := parse_number(cell.removesuffix("%").strip())) is None:
            raise BeeidsError(
                f"{name}, line {row.line}: {quoted(cell)} under {quoted(metric)} is not a number. "
                "Write it without units or thousands separators."
            )
        if not isnan(value):
            values[metric] = value
    return Load(time, values)


def _time(stamp: str) -> float | None:
    low, high = _EPOCH_SECONDS
    if number := parse_number(stamp):
        return next((time for time in (number, number / 1000) if low < time < high), None)
    try:
        moment = datetime.fromisoformat(stamp.removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
