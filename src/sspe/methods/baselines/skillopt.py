"""SkillOpt, re-implemented: reflect, merge, apply a few edits, and gate on the current bank."""

import math
from collections.abc import Sequence
from typing import Literal, TypeVar

from pydantic import BaseModel

from sspe.core.entries import Attempt, Verdict
from sspe.core.refusals import oversize
from sspe.core.skill import Skill
from sspe.methods.asking import ask_json
from sspe.methods.baselines.common import findings
from sspe.methods.cases import Case, batch_cases
from sspe.methods.gates.base import NO_BANK
from sspe.methods.gates.paper import Check, PaperGate
from sspe.methods.operators import TOO_LONG
from sspe.methods.step import Step, Update
from sspe.runtime.budget import together

MINIBATCH, MERGE_SIZE = 4, 2
FIRST_BUDGET, LAST_BUDGET = 2, 1
T = TypeVar("T")


class Edit(BaseModel):
    op: Literal["append", "insert_after", "replace", "delete"]
    target: str = ""
    text: str = ""
    support: int = 1  # how many tasks or patches called for it


class Patch(BaseModel):
    edits: list[Edit]


class Fault(BaseModel):
    type: str
    count: int = 1
    description: str = ""


class Analysis(Patch):
    faults: list[Fault] = []


class Ranking(BaseModel):
    best: list[int]


class Memory(BaseModel):
    """Advice for later analysts. Nothing stops them from repeating a rejected edit."""

    epoch: int = 0
    updates: int = 0  # steps that had a patch: the schedule's clock
    notes: list[str] = []


class SkillOpt:
    async def step(self, step: Step) -> Update:
        memory = Memory.model_validate(step.state)
        epoch = step.index * step.settings.epochs // max(step.planned, step.index + 1)
        if epoch != memory.epoch:
            memory = Memory(epoch=epoch, updates=memory.updates)
        handles = dict.fromkeys(step.catalog.handle_of(e.task) for e in step.episodes)
        suite = [Check("current", b) for b in map(step.catalog.bank, handles) if b.tasks]
        if not suite:
            return Update(step.skill, step.state, findings(step, NO_BANK))

        failures, successes = await together(
            _reflect(step, "failed", memory), _reflect(step, "passed", memory)
        )
        edits = await _combine(step, failures, successes)
        if not edits:
            return Update(step.skill, step.state, findings(step, "no analyst suggested an edit"))
        memory.updates += 1
        edits = await _select(step, edits, edit_budget(memory.updates, step.planned))
        candidate = step.skill.revised(apply_edits(step.skill.body, edits))
        attempt = await _validate(step, candidate, edits, suite)
        memory.notes.append(_note(step, attempt, edits, failures))
        kept = candidate if attempt.verdict.admitted else step.skill
        return Update(kept, memory.model_dump(), findings(step, attempt))


def edit_budget(update: int, planned: int) -> int:
    """Cosine decay over the stream. `update` counts from 1."""
    share = 0.5 * (1 + math.cos(math.pi * update / max(planned, update)))
    return round(LAST_BUDGET + (FIRST_BUDGET - LAST_BUDGET) * share)


def apply_edits(body: str, edits: Sequence[Edit]) -> str:
    """In order, each at the first exact match of its target."""
    for edit in edits:
        found = bool(edit.target) and edit.target in body
        if edit.op == "insert_after" and found:
            end = body.index(edit.target) + len(edit.target.rstrip("\n"))
            rest_of_line, _, later = body[end:].partition("\n")
            body = f"{body[:end]}{rest_of_line}\n{edit.text}\n{later}"
        elif edit.op in ("append", "insert_after"):
            body = f"{body.rstrip()}\n\n{edit.text}\n"
        elif found:
            body = body.replace(edit.target, edit.text if edit.op == "replace" else "", 1)
    return body


async def _reflect(step: Step, result: str, memory: Memory) -> list[Analysis]:
    async def analyse(cases: list[Case]) -> Analysis | None:
        values = {"cases": cases, "result": result, "notes": memory.notes, "most": FIRST_BUDGET}
        analysis = await ask_json(step, "baselines/skillopt-reflect", Analysis, **values)
        return analysis and Analysis(edits=analysis.edits[:FIRST_BUDGET], faults=analysis.faults)

    cases = [case for case in batch_cases(step, step.episodes) if case.result == result]
    step.rng(result).shuffle(cases)
    return list(filter(None, await together(*map(analyse, _chunks(cases, MINIBATCH)))))


async def _combine(step: Step, failures: list[Analysis], successes: list[Analysis]) -> list[Edit]:
    async def merge(patches: list[list[Edit]], source: str) -> list[Edit]:
        patches = list(filter(None, patches))
        while len(patches) > 1:
            patches = await together(*(join(few, source) for few in _chunks(patches, MERGE_SIZE)))
        return patches[0] if patches else []

    async def join(patches: list[list[Edit]], source: str) -> list[Edit]:
        if len(patches) == 1:
            return patches[0]
        merged = await ask_json(
            step, "baselines/skillopt-merge", Patch, patches=patches, source=source
        )
        return merged.edits if merged else [edit for patch in patches for edit in patch]

    sides = await together(
        merge([analysis.edits for analysis in failures], "failed"),
        merge([analysis.edits for analysis in successes], "passed"),
    )
    return await merge(sides, "both")


async def _select(step: Step, edits: list[Edit], budget: int) -> list[Edit]:
    if len(edits) <= budget:
        return edits
    ranking = await ask_json(step, "baselines/skillopt-rank", Ranking, edits=edits, budget=budget)
    numbers = dict.fromkeys(ranking.best if ranking else ())
    return ([edits[n - 1] for n in numbers if 1 <= n <= len(edits)] or edits)[:budget]


async def _validate(step: Step, candidate: Skill, edits: list[Edit], suite: list[Check]) -> Attempt:
    """Only a strict gain in hard results passes: no tie-break, and no repair."""
    audits = []
    if oversize(step.skill, candidate, step.settings.max_skill_tokens):
        verdict = Verdict(admitted=False, reason=TOO_LONG)
    else:
        audits = await PaperGate(step.rollouts).audit(step.skill, candidate, suite)
        net = sum(audit.net for audit in audits)
        verdict = (
            Verdict(admitted=True, reason="it gains in its tests", basis="bank")
            if net > 0
            else Verdict(
                admitted=False, reason=f"it loses {-net} on balance" if net else "it gains nothing"
            )
        )
    summary = "; ".join(f"{edit.op}: {(edit.text or edit.target)[:60]}" for edit in edits)
    return Attempt(
        skill=step.keep(candidate), summary=summary, audits=tuple(audits), verdict=verdict
    )


def _note(step: Step, attempt: Attempt, edits: list[Edit], failures: list[Analysis]) -> str:
    admitted, failed = attempt.verdict.admitted, sum(not e.passed for e in step.episodes)
    lines = [f"Step {step.index + 1}: {'accepted' if admitted else 'rejected'}; {failed} failed."]
    lines += [f"{f.type} ({f.count}): {f.description}" for a in failures for f in a.faults]
    if not admitted:
        pairs = [pair for audit in attempt.audits for pair in audit.pairs]
        before, after = sum(p.parent.hard for p in pairs), sum(p.candidate.hard for p in pairs)
        scores = f"took validation from {before} to {after} of {len(pairs)}"
        lines.append(f"These edits {scores if pairs else 'made the skill too long'}:")
        lines += [edit.model_dump_json() for edit in edits]
    return "\n".join(lines)


def _chunks(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
