"""Features of the host itself. Each is relative to what this host has been seen to do."""

from collections.abc import Mapping
from typing import NamedTuple

from beeids.features.vector import Feature


class HostSighting(NamedTuple):
    topic: str  # of the alert
    subject: str  # sightings of one subject are one incident, until it has been quiet for long
    time: float
    what: str  # printable words that name it, which the features' phrases then follow
    features: tuple[Feature, ...]
    values: Mapping[str, int]  # by feature name; one that is left out is 0
