"""Table 10: the seven policies. They differ in where they look, and in what they will commit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sspe.research.simulator.configurations import Configuration
from sspe.research.simulator.world import Mask, Proposal

FALSE_ALARM = 0.35  # of the scope error


def nowhere(proposal: Proposal, config: Configuration, rng: Generator) -> Mask:
    return np.zeros_like(proposal.history)


def everywhere(proposal: Proposal, config: Configuration, rng: Generator) -> Mask:
    return proposal.history


def at_random(proposal: Proposal, config: Configuration, rng: Generator) -> Mask:
    return _one_of(proposal.history, rng)


def predicted_risks(proposal: Proposal, config: Configuration, rng: Generator) -> Mask:
    chance = np.where(proposal.harmed, 1 - config.scope_error, FALSE_ALARM * config.scope_error)
    return proposal.history & (rng.random(chance.shape) < chance)


def routed(proposal: Proposal, config: Configuration, rng: Generator) -> Mask:
    """The oldest capability at risk, or else any; and a random one predicted safe."""
    risky = predicted_risks(proposal, config, rng)
    oldest = risky & (risky.cumsum(axis=1) == 1)
    first = np.where(risky.any(axis=1, keepdims=True), oldest, _one_of(proposal.history, rng))
    return first | _one_of(proposal.history & ~risky & ~first, rng)


def _one_of(allowed: Mask, rng: Generator) -> Mask:
    """One allowed column of each row, where there is any."""
    tickets = np.where(allowed, rng.random(allowed.shape), -1)
    drawn: Mask = np.arange(allowed.shape[1]) == tickets.argmax(axis=1, keepdims=True)
    return allowed & drawn


@dataclass(frozen=True)
class Policy:
    title: str
    look: Callable[[Proposal, Configuration, Generator], Mask] = nowhere
    measures: bool = False  # needs a gain, and audits where it looks: harm left there rejects
    updates: bool = True


POLICIES = {
    "static": Policy("Static skill", updates=False),
    "skillgrad": Policy("SkillGrad"),
    "skillopt": Policy("SkillOpt", measures=True),
    "random-replay": Policy("Random replay", at_random, measures=True),
    "summary-only": Policy("Summary only", predicted_risks),
    "sspe": Policy("SSPE", routed, measures=True),
    "oracle": Policy("Full-replay oracle", everywhere, measures=True),
}
