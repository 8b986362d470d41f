"""The reasoning behind a judgement, put into words for `beeids explain`."""

from typing import Any, NamedTuple

from beeids.alarm.mistakes import excuses_for
from beeids.features.observer import Sighting
from beeids.features.vector import FEATURES, PLACES, Feature, Role
from beeids.model import Model
from beeids.swarm.detectors import Detector, holds
from beeids.text import printable


class Judgement(NamedTuple):
    sighting: Sighting
    banned: bool
    why: str


def case_of(judgement: Judgement, model: Model) -> dict[str, Any]:
    sighting = judgement.sighting
    values = dict(zip(PLACES, sighting.vector, strict=True))

    def fires(detector: Detector) -> bool:
        return all(holds(FEATURES[PLACES[n]], level, values[n]) for n, level in detector.items())

    def first_to_fire(swarm: list[Detector]) -> Detector:
        return next(filter(fires, swarm), {})

    votes = list(filter(None, map(first_to_fire, model.swarms)))
    fired = filter(None, [*votes, first_to_fire(model.guards)])
    return {
        "time": sighting.time,
        "banned": judgement.banned,
        "why": judgement.why,
        "votes": len(votes),
        "swarms": len(model.swarms),
        "detectors": list(dict.fromkeys(map(sentence, fired))),
        "observed": [
            {
                "feature": feature.name,
                "text": feature.says(value),
                "value": value,
                "normal": model.usual.get(feature.name),
            }
            for feature, value in zip(FEATURES, sighting.vector, strict=True)
            if value and feature.measure is None
        ],
        "requests": list(map(printable, sighting.suspect.requests)),
        "agent": printable(sighting.scene.agent_text),
        "excuses": excuses_for(sighting.suspect),
    }


def sentence(detector: Detector) -> str:
    features = [feature for feature in FEATURES if feature.name in detector]
    # What is said of the web is the same for every SSH client.
    relevant = [f for f in features if f.service in (None, features[0].service)]
    *others, last = (_condition(feature, detector[feature.name]) for feature in relevant)
    return f"A client {', '.join(others)}{', and ' * bool(others)}{last}."


def _condition(feature: Feature, level: int) -> str:
    if feature.role is Role.EXCUSE:
        return feature.phrase.format(n=f"0 to {level - 1}" if level > 1 else "none", s="s")
    return feature.phrase.format(n=f"{level}+", s="s")


def describe(model: Model) -> dict[str, Any]:
    """What a model has learned, for `beeids model show`."""
    return {
        "provisional": model.provisional,
        "lines": model.lines,
        "ordinary_clients": model.ordinary,
        "as_of": model.as_of,
        "sites": [
            {
                "host": printable(host),
                "routes": sorted(map(printable, site.routes)),
                "methods": sorted(map(printable, site.methods)),
                "extensions": sorted(map(printable, filter(None, site.extensions))),
                "takes_data": sorted(map(printable, site.written)),
                "login_pages": sorted(map(printable, site.login_pages)),
                "answers_any_path": bool(site.catch_all_sizes),
            }
            for host, site in model.profile.sites.items()
        ],
        "swarms": [list(map(sentence, swarm)) for swarm in model.swarms],
        "guards": list(map(sentence, model.guards)),
    }
