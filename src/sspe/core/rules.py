"""Utility, admissibility and routing (sections 4.3 and 4.4 of the paper)."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import get_args

from sspe.core.entries import Audit, Basis, Mark, Risk, RiskLevel, Verdict

Acceptance = Callable[[Sequence[Audit]], Verdict]
PROTECTED = ("current", "historical", "guard")


def utility(marks: Iterable[Mark]) -> tuple[int, float]:
    """Hard first: tuples compare on the secondary score only when hard results tie."""
    listed = list(marks)
    return sum(mark.hard for mark in listed), round(math.fsum(mark.soft for mark in listed), 9)


def harmed(audits: Sequence[Audit]) -> list[Audit]:
    return [audit for audit in audits if audit.role in PROTECTED and audit.net < 0]


def gain(audits: Sequence[Audit]) -> Basis | None:
    """The strongest kind of evidence that the candidate is better, if there is any."""
    pairs = [pair for audit in audits if audit.role == "current" for pair in audit.pairs]
    if utility(pair.candidate for pair in pairs) > utility(pair.parent for pair in pairs):
        return "bank"
    unseen = sum(audit.net for audit in audits if audit.role == "unseen")
    seen = sum(audit.net for audit in audits if audit.role == "seen")
    if unseen + seen <= 0:
        return None
    return "unseen" if unseen > 0 else "seen"


def no_loss(audits: Sequence[Audit]) -> Verdict:
    """The test for a shorter skill, and for a hand edit."""
    if losses := harmed(audits):
        return Verdict(admitted=False, reason=f"it loses {-sum(a.net for a in losses)} net")
    return Verdict(admitted=True, reason="no bank loses")


def strict_gain(audits: Sequence[Audit]) -> Verdict:
    """The test for a step: a gain on the current banks pooled, and a net loss on no bank."""
    safe = no_loss(audits)
    if not safe.admitted:
        return safe
    basis = gain(audits)
    if basis is None:
        return Verdict(admitted=False, reason="it gains nothing")
    evidence = {
        "bank": "it gains on the bank",
        "unseen": "it fixes stream failures that the writer was not shown",
        "seen": "it fixes failures of the batch that the writer saw",
    }
    return Verdict(admitted=True, reason=evidence[basis], basis=basis)


def keeping_gains(edit: Sequence[Audit]) -> Acceptance:
    """The test for a repaired hand edit: no loss, and each bank gains what the edit gained."""
    owed = {(audit.bank, audit.role): audit.net for audit in edit}

    def accept(audits: Sequence[Audit]) -> Verdict:
        safe = no_loss(audits)
        if safe.admitted and any(a.net < owed.get((a.bank, a.role), 0) for a in audits):
            return Verdict(admitted=False, reason="it gives up some of the edit's gain")
        return safe

    return accept


def by_risk(risks: Sequence[Risk]) -> list[Risk]:
    """Riskiest first. Ties keep their order, which callers make longest unaudited first."""
    return sorted(risks, key=lambda risk: get_args(RiskLevel).index(risk.level))


def route(risks: Sequence[Risk], rng: random.Random) -> list[str]:
    """The paper's router: the riskiest or least certain bank, and a random one predicted safe."""
    ranked = by_risk(risks)
    safe = [risk for risk in ranked[1:] if risk.level == "low"]
    return [risk.capability for risk in ranked[:1] + ([rng.choice(safe)] if safe else [])]


def route_widely(risks: Sequence[Risk], limit: int) -> list[str]:
    """The careful router: every bank, in order of risk, up to a limit.

    Past the limit a quarter of the places go by age alone, so that a bank which is always
    thought safe still has its turn. `risks` come longest unaudited first.
    """
    ranked = [risk.capability for risk in by_risk(risks)]
    chosen = ranked[: limit - limit // 4]
    overdue = [risk.capability for risk in risks if risk.capability not in chosen]
    return (chosen + overdue)[:limit]
