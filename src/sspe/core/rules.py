"""Utility, admissibility and routing (sections 4.3 and 4.4 of the paper)."""

import math
import random
from collections.abc import Iterable, Sequence
from typing import get_args

from sspe.core.entries import Audit, Cause, Mark, Risk, RiskLevel, Verdict


def utility(marks: Iterable[Mark]) -> tuple[int, float]:
    """Hard first: tuples compare on the secondary score only when hard results tie."""
    listed = list(marks)
    return sum(mark.hard for mark in listed), round(math.fsum(mark.soft for mark in listed), 9)


def strict_gain(audits: Sequence[Audit]) -> Verdict:
    """A gain on the current banks pooled, and a net loss on no bank, current or historical."""
    protected = (audit for audit in audits if audit.role in ("current", "historical", "guard"))
    if lost := -sum(min(0, audit.net) for audit in protected):
        return Verdict(admitted=False, reason=f"it loses {lost} on balance", cause=Cause.HARM)
    return admissible(audits)


def admissible(audits: Sequence[Audit]) -> Verdict:
    """The paper's test: a higher utility on the current banks, and a net loss on no other."""
    pairs = [pair for audit in audits if audit.role == "current" for pair in audit.pairs]
    old, new = utility(p.parent for p in pairs), utility(p.candidate for p in pairs)
    nets = [new[0] - old[0], *(audit.net for audit in audits if audit.role == "historical")]
    if lost := -sum(min(0, net) for net in nets):
        return Verdict(admitted=False, reason=f"it loses {lost} on balance", cause=Cause.HARM)
    if new <= old:
        return Verdict(admitted=False, reason="it gains nothing", cause=Cause.NO_GAIN)
    return Verdict(admitted=True, reason="it gains in its tests", cause=Cause.GAIN, basis="bank")


def no_lower(audits: Sequence[Audit]) -> Verdict:
    """The test for a shorter skill: no bank's utility falls, whether in passes or in scores."""
    for audit in audits:
        if utility(p.candidate for p in audit.pairs) < utility(p.parent for p in audit.pairs):
            return Verdict(admitted=False, reason="a group does worse", cause=Cause.HARM)
    return Verdict(admitted=True, reason="no group does worse", cause=Cause.NO_LOSS)


def route(risks: Sequence[Risk], rng: random.Random) -> list[str]:
    """The paper's router: the riskiest or least certain bank, and a random one predicted safe."""
    # Ties keep their order, which callers make longest unaudited first.
    ranked = sorted(risks, key=lambda risk: get_args(RiskLevel).index(risk.level))
    safe = [risk for risk in ranked[1:] if risk.level == "low"]
    return [risk.capability for risk in ranked[:1] + ([rng.choice(safe)] if safe else [])]
