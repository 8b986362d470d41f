"""Alarm, recruit, sting: votes lay pheromone on a source until it is marked, and then banned."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import inf

from beeids.addresses import source_network, subnet_of
from beeids.alarm import safety
from beeids.alarm.breaker import Breaker
from beeids.alarm.cases import Judgement
from beeids.alarm.chains import honest_chain
from beeids.alarm.mistakes import discount
from beeids.alarm.neighbours import Neighbours
from beeids.alarm.policy import Policy
from beeids.alarm.trails import ALARM_LEVEL, ALPHA, MARK, TAU, Trail, pheromone
from beeids.events import Decision, Notice, printable
from beeids.events.neighbours import RECRUITS_FOR, Report
from beeids.features.callers import caller_at, caller_of, service_of, source_in
from beeids.features.crowds import Flood
from beeids.features.host import CHAIN_PHRASE, Chain
from beeids.features.marks import Mark
from beeids.features.observer import Sighting, SshLogin
from beeids.features.records import Records
from beeids.features.vector import Vector, holds_a_wrong_act, measure
from beeids.learn.kinds import Namer
from beeids.memory import Memory
from beeids.model import Model
from beeids.swarm.detectors import Jury, explain

CAPACITY = 120_000

RECRUITED_ALPHA = 3.0  # in place of ALPHA, for a source whose subnet or a neighbour raised an alarm
RECRUITED_QUORUM = 0.65  # of the usual one
THIN_VOTE = 0.25  # what a probe counts for in a fleet, even if no swarm votes for it
LOGIN_PROTECTS_FOR = 86400.0
LOGIN_EXCUSES_FOR = 30 * 86400.0  # its failures, as from a job whose key has been replaced
FORGIVEN_AFTER = 30 * 86400.0  # a ban that ended this long ago does not lengthen the next


class Hive:
    def __init__(
        self,
        model: Model,
        policy: Policy,
        memory: Memory,
        clerk: Callable[[Judgement], None] | None,
    ) -> None:
        """`clerk` is told the grounds of every judgement."""
        self._clerk = clerk
        self.breaker = Breaker(model.usual_doubt)
        self.present = -inf  # the real time, when the lines are live
        self._jury = Jury(model.swarms)
        self._guards = Jury([model.guards])
        self._explain = lru_cache(maxsize=1024)(self._put_into_words)
        self._namer = model.kinds and Namer(model.kinds, policy.lessons)
        self._second_opinion = model.second_opinion
        self._doubt = lru_cache(maxsize=1024)(self._ask_the_forest)
        self._profiled = not model.provisional
        self._policy = policy
        self._trails = memory.table("trails", Trail, CAPACITY)
        self._logins = memory.table("logins", float, CAPACITY)
        self._recruits = memory.table("recruits", tuple[int, float], CAPACITY)
        self._records = Records(memory)
        self.neighbours = Neighbours(policy, memory, self._against_hearsay, self.is_settled)

    def is_settled(self, caller: int, time: float) -> bool:
        if self._policy.quorum and (ban := self.neighbours.ban_on(caller, time)) and ban.by_quorum:
            return True
        trail = self._trails.get(caller)
        return trail is not None and time < trail.until

    def judge(self, sighting: Sighting) -> Iterator[Decision | Notice]:
        if self._policy.excused:
            rest = discount(sighting, self._policy.excused)
            if not rest:
                self._note(sighting, "`beeids unban --mistake` made such requests normal")
                return
            sighting = rest
        yield from self._judge_alone(sighting)
        if self._policy.quorum and not self.is_settled(sighting.caller, sighting.time):
            yield from self._judge_with_neighbours(sighting)

    def _judge_alone(self, sighting: Sighting) -> Iterator[Decision | Notice]:
        caller, time = sighting.caller, sighting.time
        overwhelming = safety.is_overwhelming(sighting)
        vote = self._vote(sighting)
        quorum, sting_level = self._policy.caution
        guarded = vote < quorum and self._guards.vote(measure(sighting.suspect.counts, None))
        if not (vote or guarded or overwhelming):
            self._note(sighting)
            return

        alpha = ALPHA
        if self._is_recruited(caller, time):
            alpha, quorum = RECRUITED_ALPHA, RECRUITED_QUORUM * quorum
        trail = self._trail(caller, time)
        marked = trail.pheromone >= ALARM_LEVEL
        laid = 1.0 if overwhelming else pheromone(trail.pheromone, 1, vote, alpha)
        doubt = self._doubt(sighting.vector) if vote >= quorum and not overwhelming else ""
        if (vote >= quorum or overwhelming) and not doubt:
            trail.pheromone = laid
            self._recruits.put(subnet_of(source_in(caller)), (caller, time))
            if laid >= sting_level:
                waiver = self._protection(caller, time) or safety.sharing(sighting)
                waiver = waiver or (yield from self.breaker.check(sighting))
                if self._clerk:
                    self._clerk(Judgement(sighting, not waiver, waiver or _grounds(sighting)))
                yield from self._sting(self._alarm(sighting), trail, waiver, marked)
                return
        else:
            trail.pheromone = max(trail.pheromone, MARK if guarded else min(laid, MARK))
        self._note(sighting, doubt)
        if not marked and trail.pheromone >= ALARM_LEVEL:
            yield self._alarm(sighting)

    def _judge_with_neighbours(self, sighting: Sighting) -> Iterator[Decision]:
        """Report an act that fell short, and lay its vote on their scent. No trail is changed."""
        caller, time, vote = sighting.caller, sighting.time, self._vote(sighting)
        if not (self._profiled and safety.concerns_neighbours(sighting, vote)):
            return
        if self._protection(caller, time) or self._doubt(sighting.vector):
            return
        vote, alarm = max(vote, THIN_VOTE), self._alarm(sighting)
        if not sighting.scene.shows(Mark.CRAWLER):  # only a ban has the claim checked
            strength = round(min(pheromone(0, 1, vote, ALPHA), MARK), 2)
            report = Report("alarm", alarm.kind, strength, time, time + RECRUITS_FOR)
            self.neighbours.said.say(caller, report)
        scent = self.neighbours.scent(caller, time)
        stung = pheromone(scent, 1, vote, RECRUITED_ALPHA) >= self._policy.caution.sting_level
        if scent and stung and not self.neighbours.ban_on(caller, time):
            why = f"neighbours had reported it ({self.neighbours.witnesses(caller, time)})"
            if self._clerk:
                self._clerk(Judgement(sighting, True, why))
            ban = alarm.as_ban(time + self._policy.first_ban)
            ban = replace(ban, reason=f"{ban.reason}; {why}", basis="recruited")
            self.neighbours.borrow(caller, ban)
            yield ban

    def judge_flood(self, flood: Flood) -> Iterator[Decision]:
        if not self.is_settled(flood.source, flood.time):
            alarm = Decision(
                "alarm", source_network(flood.source), flood.time, flood.reason, kind="flood"
            )
            waiver = self._protection(flood.source, flood.time) or safety.honest_load(flood.record)
            yield from self._sting(alarm, self._trail(flood.source, flood.time), waiver, False)

    def judge_chain(self, chain: Chain, marks: int, record: int) -> Iterator[Decision]:
        source, time = chain.source, chain.time
        reason = f"{CHAIN_PHRASE} ({', then '.join(chain.steps)})"
        alarm = Decision(
            "alarm", source_network(source), time, reason, None, chain.steps, kind="exploit"
        )
        if doubt := honest_chain(chain, marks, record):
            yield replace(alarm, reason=f"{reason}; not banned: {doubt}")
        elif self.is_settled(source, time):
            yield alarm
        else:
            waiver = self._protection(source, time)
            yield from self._sting(alarm, self._trail(source, time), waiver, True)

    def welcome(self, login: SshLogin) -> None:
        self._logins.put(login.source, login.time)
        for caller in login.source, caller_of(login.source, "ssh"):
            self.neighbours.said.retract(caller)
            self.neighbours.reconsider(caller)

    def withdraw(self, caller: int) -> None:
        self.neighbours.give_back(caller)
        if (trail := self._trails.get(caller)) and trail.until > self.present:
            shorter = trail.ban_length / self._policy.ban_growth
            self._trails.put(caller, Trail(trail.time, MARK, shorter, trail.time))

    def impose(self, caller: int, time: float, until: float) -> None:
        self._trail(caller, time).until = until
        self.neighbours.give_back(caller)

    def shift(self, moved: Callable[[float], float]) -> None:
        self._trails.revise(lambda trail: trail.at(moved(trail.time)))
        self._logins.revise(moved)
        self._recruits.revise(lambda recruit: (recruit[0], moved(recruit[1])))
        self.breaker.shift(moved)
        self.neighbours.shift(moved)

    def pardon(self, caller: int) -> None:
        self._trails.drop(caller)
        self.neighbours.give_back(caller)
        self.neighbours.said.retract(caller)

    def _note(self, sighting: Sighting, why: str = "") -> None:
        if self._clerk:
            self._clerk(Judgement(sighting, False, why or self._shortfall(sighting)))

    def _shortfall(self, sighting: Sighting) -> str:
        if rule := safety.sparing(sighting):
            return f"a safety rule spared it, as {rule}"
        if not (self._profiled or service_of(sighting.caller) == "ssh"):
            return "the model is provisional, and the evidence was not overwhelming"
        if vote := self._vote(sighting):
            return f"too few votes so far, with {vote:.0%} of the swarms for a ban"
        return "no swarm voted for a ban"

    def _vote(self, sighting: Sighting) -> float:
        if not (self._profiled or service_of(sighting.caller) == "ssh"):
            return 0.0
        if not holds_a_wrong_act(sighting.suspect.counts) or safety.sparing(sighting):
            return 0.0
        return 1.0 if safety.is_plain(sighting) else self._jury.vote(sighting.vector)

    def _trail(self, caller: int, time: float) -> Trail:
        trail = self._trails.get(caller) or Trail(time)
        trail.fade(time)
        self._trails.put(caller, trail)
        return trail

    def _is_recruited(self, caller: int, time: float) -> bool:
        recruiter, since = self._recruits.get(subnet_of(source_in(caller))) or (caller, -inf)
        return recruiter != caller and time - since < TAU

    def _protection(self, caller: int, time: float) -> str:
        source = source_in(caller)
        if self._policy.protected.holds_source(source):
            return "the address is protected"
        lasts = LOGIN_EXCUSES_FOR if service_of(caller) == "ssh" else LOGIN_PROTECTS_FOR
        login = self._logins.get(source)
        return "it has logged in over SSH" * (login is not None and time - login < lasts)

    def _against_hearsay(self, caller: int, time: float) -> str:
        """What this host knows of a caller outweighs any number of neighbours."""
        record = self._records.of(caller) if service_of(caller) == "web" else 0
        known = safety.shared_record(record) or safety.honest_load(record)
        return self._protection(caller, time) or known

    def _sting(
        self, alarm: Decision, trail: Trail, waiver: str, marked: bool
    ) -> Iterator[Decision]:
        time = alarm.time
        trail.pheromone = 0.0
        if waiver:
            self.neighbours.said.retract(caller_at(alarm.source, alarm.service))
            trail.until = time + self._policy.first_ban
            yield replace(alarm, reason=f"{alarm.reason}; not banned: {waiver}")
            return
        if not marked:
            yield alarm
        previous = trail.ban_length if time - trail.until < FORGIVEN_AFTER else 0.0
        if time + self._policy.first_ban <= self.present:
            # It is over already and will not be applied, so it must not lengthen the next.
            trail.ban_length, trail.until = previous, time + self._policy.first_ban
        else:
            trail.ban_length = self._policy.ban_length(previous)
            trail.until = time + trail.ban_length
        yield alarm.as_ban(trail.until)

    def _ask_the_forest(self, vector: Vector) -> str:
        objects = self._second_opinion and self._second_opinion.objects_to(vector)
        return "the forest takes it for one of those labelled benign" if objects else ""

    def _put_into_words(self, vector: Vector) -> tuple[str, str]:
        """Return the reason, and the kind of attack."""
        detector = self._jury.first_to_fire(vector) or self._guards.first_to_fire(vector)
        return explain(detector, vector), self._namer.name(vector) if self._namer else ""

    def _alarm(self, sighting: Sighting) -> Decision:
        requests = tuple(map(printable, sighting.suspect.requests))
        reason, kind = self._explain(sighting.vector)
        return Decision(
            "alarm",
            source_network(source_in(sighting.caller)),
            sighting.time,
            f"{reason} (last: {requests[-1]})",
            None,
            requests,
            printable(sighting.scene.agent_text),
            service_of(sighting.caller),
            kind,
        )


def _grounds(sighting: Sighting) -> str:
    if safety.is_overwhelming(sighting):
        return "the evidence was overwhelming"
    if safety.is_plain(sighting):
        return "it sent an exploit or sought a hidden file, on a path that the site does not have"
    return "enough swarms voted for it"
