"""The paper's writer: the model writes the whole skill, and every other operator's text."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Any, TypeVar

from pydantic import BaseModel

from sspe.core import refusals
from sspe.core.data import Episode, Task
from sspe.core.entries import Capsule, Risk, RiskLevel
from sspe.core.skill import FRONT_MATTER, Skill, unified_diff
from sspe.core.text import clip
from sspe.methods.evidence import audit_cases, batch_cases
from sspe.methods.projection import Draft, Tried
from sspe.methods.state import State
from sspe.methods.step import Step
from sspe.methods.writer import Diagnoses, Filed, Filing, host_refusals, own_capsules, own_diagnosis
from sspe.runtime.budget import together
from sspe.runtime.calls import Unusable, read_json
from sspe.runtime.prompts import render

DIAGNOSIS_LENGTH, MOMENTUM_LENGTH, FIELD_LENGTH = 1500, 3000, 400
FILE_BLOCK = re.compile(r'<file path="([^"]*)">\n?(.*?)</file>', re.DOTALL)
M = TypeVar("M", bound=BaseModel)


class Notes(BaseModel):
    tasks: str
    successes: str = ""
    failures: str = ""
    scope: str = ""
    contradictions: str = ""
    uncertainty: str = ""


class Remembered(BaseModel):
    batch: Notes
    overall: Notes


class Rating(BaseModel):
    capability: str
    risk: RiskLevel
    reason: str = ""


class Review(BaseModel):
    ratings: list[Rating]


class Choice(BaseModel):
    task: str
    capability: str


class Opening(BaseModel):
    capability: str
    tasks: str = ""


class Duplicate(BaseModel):
    keep: str
    duplicate: str


class Sorted(BaseModel):
    filed: list[Choice]


class SortedBatch(Sorted):
    new: list[Opening] = []
    same: list[Duplicate] = []


class RewriteWriter:
    def __init__(self, step: Step, state: State) -> None:
        self.step = step
        self.state = state

    async def diagnose(self) -> Diagnoses:
        failed = [episode for episode in self.step.episodes if not episode.passed]
        texts = await together(
            *(
                self._ask("diagnose", str, skill=self.step.skill, case=batch_cases([episode])[0])
                for episode in failed
            )
        )
        return {
            episode.task.identity: clip(text or own_diagnosis(episode), DIAGNOSIS_LENGTH)
            for episode, text in zip(failed, texts, strict=True)
        }

    async def advance_momentum(self, diagnoses: Diagnoses, filed: Filed) -> None:
        if diagnoses:
            values = {"momentum": self.state.momentum, "diagnoses": list(diagnoses.values())}
            text = await self._ask("momentum", str, **values)
            self.state.momentum = clip(text or self.state.momentum, MOMENTUM_LENGTH)

    async def sort(
        self, tasks: Sequence[Task], known: Sequence[Capsule], *, may_open: bool
    ) -> Filing:
        shape = SortedBatch if may_open else Sorted
        inputs = [task.text for task in tasks]
        reply = await self._ask_json(
            "sort", shape, inputs=inputs, capsules=known, may_open=may_open
        )
        if reply is None:
            # With at most one capability there is only one place to put a task.
            only = known[0].capability if known else "N1"
            choices = dict.fromkeys(range(len(tasks)), only) if len(known) <= 1 else {}
            return Filing(choices, {} if known else {only: ""})
        positions = {f"T{index + 1}": index for index in range(len(tasks))}
        filing = Filing(
            {positions[c.task]: c.capability for c in reply.filed if c.task in positions}
        )
        if isinstance(reply, SortedBatch):
            described = {opening.capability: opening.tasks for opening in reply.new}
            names = (name for name in filing.choices.values() if re.fullmatch(r"N\d+", name))
            filing.new = {name: clip(described.get(name, ""), FIELD_LENGTH) for name in names}
            filing.same = [(pair.keep, pair.duplicate) for pair in reply.same]
        return filing

    async def remember(
        self, capsule: Capsule, episodes: Sequence[Episode], diagnoses: Diagnoses
    ) -> tuple[Capsule, Capsule]:
        micro, overall = own_capsules(capsule, episodes)
        cases = batch_cases(episodes, diagnoses)
        reply = await self._ask_json("remember", Remembered, capsule=capsule, cases=cases)
        if reply is None:
            return micro, overall

        def filled(base: Capsule, notes: Notes) -> Capsule:
            return base.model_copy(update={name: clip(text, FIELD_LENGTH) for name, text in notes})

        return filled(micro, reply.batch), filled(overall, reply.overall)

    async def propose(self, diagnoses: Diagnoses, current: Sequence[str]) -> Draft:
        cases = batch_cases(self.step.episodes, diagnoses)
        return await self._write(
            "propose", self.step.skill, cases=cases, momentum=self.state.momentum
        )

    async def review(self, draft: Draft, capsules: Sequence[Capsule]) -> list[Risk]:
        if not capsules:
            return []
        change = unified_diff(self.step.skill, draft.skill or self.step.skill)
        reply = await self._ask_json(
            "review", Review, change=change, forecast=draft.forecast, capsules=capsules
        )
        return [
            Risk(
                capability=rating.capability,
                level=rating.risk,
                reason=clip(rating.reason, FIELD_LENGTH),
            )
            for rating in (reply.ratings if reply else [])
        ]

    async def project(
        self,
        tried: Tried,
        *,
        goal: str,
        forecast: str,
        risks: Sequence[Risk],
        capsules: Sequence[Capsule],
    ) -> Draft:
        attempts = [
            {
                "change": unified_diff(self.step.skill, skill),
                "record": a,
                "cases": audit_cases(self.step, a),
            }
            for skill, a in tried
        ]
        values = {"attempts": attempts, "forecast": forecast, "risks": risks, "capsules": capsules}
        draft = await self._write("project", tried[-1][0], goal=goal, **values)
        if any(draft.skill == skill for skill, _ in tried):
            return Draft(None, "the projection repeated a candidate that had failed")
        return draft

    async def shorten(self) -> Draft:
        return await self._write("shorten", self.step.skill, goal="shorter")

    async def _write(self, template: str, base: Skill, goal: str = "gain", **values: Any) -> Draft:
        step, settings, too_long = self.step, self.step.settings, False

        def read(text: str) -> Draft:
            nonlocal too_long
            draft = read_draft(text, base, edit_scripts=settings.edit_scripts)
            if draft.skill is None:
                return draft
            if draft.skill == step.skill:
                return Draft(None, "the writer left the skill as it was")
            too_long = bool(refusals.oversize(step.skill, draft.skill, settings.max_skill_tokens))
            faults = host_refusals(step, draft.skill, step.catalog.reserve())
            if goal == "shorter" and draft.skill.tokens >= step.skill.tokens:
                faults.append(
                    f"It is not shorter than the {step.skill.tokens} tokens it began with."
                )
            if faults:
                raise Unusable("\n".join(faults))
            return draft

        present = set(step.skill.lines())
        policy = (
            [line for line in step.policy if line in present] if settings.gate == "careful" else []
        )
        values |= {"parent": step.skill, "candidate": base, "settings": settings, "policy": policy}
        draft = await self._ask(template, read, goal=goal, **values)
        reason = (
            "the candidate could not fit under --max-skill-tokens"
            if too_long
            else "the writer gave no usable skill"
        )
        return draft or Draft(None, reason, too_long=too_long)

    async def _ask(self, template: str, read: Callable[[str], Any], **values: Any) -> Any:
        return await self.step.calls.ask(
            template, lambda room: render("sspe.methods", template, room=room, **values), read
        )

    async def _ask_json(self, template: str, shape: type[M], **values: Any) -> M | None:
        return await self.step.calls.ask(
            template,
            lambda room: render("sspe.methods", template, room=room, **values),
            read_json(shape),
            schema=_schema(shape),
        )


@cache
def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema()


def read_draft(text: str, base: Skill, *, edit_scripts: bool = False) -> Draft:
    """Read `<skill>`, then any `<file>` blocks and the forecast; or `<no-update>`."""
    # A tag at the start of a line outranks one that a preamble only mentions.
    opening = re.search(r"^\s*<skill>", text, re.MULTILINE) or re.search("<skill>", text)
    if opening is None:
        if declined := re.search(r"<no-update\s*/?>([^<]*)", text):
            return Draft(None, f"the writer chose no update: {_headline(declined[1])}".rstrip(": "))
        raise Unusable("It has no <skill> ... </skill> block.")
    body, rest = _split_at_close(text[opening.end() :])
    body = FRONT_MATTER.sub("", body) if base.front_matter else body
    if not re.search(r"\w", body):
        raise Unusable("The skill is empty.")
    if rest.count("<file ") != len(FILE_BLOCK.findall(rest)):
        raise Unusable('A file must stand between <file path="..."> and </file>.')
    files = {
        _writable(path, base, edit_scripts): content for path, content in FILE_BLOCK.findall(rest)
    }
    forecast = re.sub(r"</?forecast>", "", FILE_BLOCK.sub("", rest)).strip()
    summary = _headline(forecast) or "a revised skill"
    return Draft(base.revised(body, files), summary, clip(forecast, DIAGNOSIS_LENGTH))


def _split_at_close(text: str) -> tuple[str, str]:
    closing = re.search(r"</skill>\s*(?=<file |<forecast>|\Z)", text)
    end = closing.start() if closing else text.rfind("</skill>")
    # Small models forget the tag. A whole forecast also shows that the skill has ended.
    if end < 0 and (forecast := re.search(r"^<forecast>.*</forecast>\s*\Z", text, re.M | re.S)):
        end = (FILE_BLOCK.search(text, 0, forecast.start()) or forecast).start()
    if end < 0:
        raise Unusable("The <skill> block is never closed.")
    return text[:end].strip() + "\n", text[end:].removeprefix("</skill>")


def _writable(path: str, base: Skill, edit_scripts: bool) -> str:
    folders = ("references", "scripts") if edit_scripts else ("references",)
    plain = re.fullmatch(r"\w+(/\w[\w.-]{0,80}){1,4}", path, re.ASCII)
    others = [*base.binaries, *(name for name in base.files if name != path)]
    clash = any(
        PurePosixPath(a).is_relative_to(b) for o in others for a, b in ((o, path), (path, o))
    )
    if not plain or path.split("/")[0] not in folders or clash:
        raise Unusable(
            f"You may not write {path!r}: only text files under {' and '.join(folders)}/."
        )
    return path


def _headline(text: str) -> str:
    first = next(iter(text.strip().splitlines()), "")
    return re.sub(r"^\W*change:\s*", "", first, flags=re.IGNORECASE)[:120].rstrip(". ")
