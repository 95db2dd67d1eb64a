"""Diagnoses, and the momentum that sums them up."""

import re
from collections.abc import Sequence
from typing import Any

from sspe.core.data import Episode
from sspe.core.text import clip
from sspe.methods.asking import ask
from sspe.methods.cases import batch_cases
from sspe.methods.gates.base import Policy
from sspe.methods.operators import Analysis, Filed, own_diagnosis
from sspe.methods.rewrite.parts import shown_parts
from sspe.methods.step import Step
from sspe.runtime.budget import together

DIAGNOSIS_LENGTH, MOMENTUM_LENGTH = 1500, 3000
MOST_CARRIED = 12  # tasks in the momentum: none of them can be evidence for a gain
DIAGNOSIS = re.compile(r'<diagnosis task="?(T\d+)"?(?: part="([^"]*)")?\s*>(.*?)</diagnosis>', re.S)
MOMENTUM = re.compile(r"<momentum>(.*?)</momentum>", re.DOTALL)


class ModelAnalyst:
    def __init__(self, step: Step, policy: Policy) -> None:
        self.step, self.at_once = step, policy.one_diagnosis_call
        self.momentum: str = step.state.get("momentum", "")
        self.carried: list[str] = step.state.get("carried", [])
        if self.at_once and not 0 < len(self.carried) <= MOST_CARRIED:
            self.momentum, self.carried = "", []

    async def diagnose(self, episodes: Sequence[Episode], filed: Filed) -> Analysis:
        failed = [episode for episode in episodes if not episode.passed]
        texts = (
            await (self._at_once if self.at_once else self._one_by_one)(failed) if failed else []
        )
        diagnoses = {
            episode.task.identity: clip(text or own_diagnosis(episode), DIAGNOSIS_LENGTH)
            for episode, text in zip(failed, texts, strict=True)
        }
        if diagnoses and not self.at_once:
            values = {"momentum": self.momentum, "diagnoses": list(diagnoses.values())}
            text = await ask(self.step, "momentum", str, None, **values)
            self.momentum, self.carried = clip(text or self.momentum, MOMENTUM_LENGTH), []
        return Analysis(diagnoses, self.momentum, tuple(self.carried))

    def state(self, *, committed: bool) -> dict[str, Any]:
        if committed and self.at_once:  # its faults are mended, and its tasks can be evidence again
            return {"momentum": "", "carried": []}
        return {"momentum": self.momentum, "carried": self.carried}

    async def _one_by_one(self, failed: Sequence[Episode]) -> list[str | None]:
        return await together(*(self._ask([episode], momentum=None) for episode in failed))

    async def _at_once(self, failed: Sequence[Episode]) -> list[str | None]:
        reply = await self._ask(failed, momentum=self.momentum) or ""
        if (match := MOMENTUM.search(reply)) and match[1].strip():
            self.momentum = clip(match[1].strip(), MOMENTUM_LENGTH)
            self.carried = list(dict.fromkeys([*self.carried, *(e.task.identity for e in failed)]))
        found = {
            handle: f"{f'The fault lies in {part}. ' * bool(part)}{text.strip()}"
            for handle, part, text in DIAGNOSIS.findall(reply)
        } or {"T1": MOMENTUM.sub("", reply).strip()}  # plain prose is passed on once
        return [found.get(f"T{number}") for number in range(1, len(failed) + 1)]

    async def _ask(self, failed: Sequence[Episode], momentum: str | None) -> str | None:
        cases = batch_cases(failed)
        parts = shown_parts(self.step.skill, cases, self.step.settings)
        return await ask(self.step, "diagnose", str, cases=cases, parts=parts, momentum=momentum)
