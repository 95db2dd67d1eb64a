"""What the page shows on request: tasks, replies and diffs, as JSON for page.js.

Texts, results and versions are each listed once, and named by their place in the list.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sspe.core.data import Task
from sspe.core.entries import Mark, Pair
from sspe.core.secrets import redact
from sspe.core.skill import DESCRIPTION, Skill
from sspe.core.text import clip
from sspe.front.report.answer import Answer
from sspe.front.report.reading import Reading
from sspe.front.report.steps import StepView
from sspe.front.report.timeline import Timeline, marks_of, value
from sspe.front.wording import printable
from sspe.session.history.log import diff

T = TypeVar("T")
SHORTEST_CUT = 200  # characters
ROLES = {"stream": "learnt from", "bank": "set aside for tests", "held_out": "held out"}


@dataclass(frozen=True)
class Limits:
    steps: int | None = None
    tasks: int | None = None
    characters: int | None = None


LIMITS = Limits(steps=1000, tasks=20_000, characters=20_000_000)


@dataclass(frozen=True)
class File:
    """A part of the skill, or a file that travels with it."""

    title: str
    name: str  # to save it under
    text: str


class Listing(Generic[T]):
    def __init__(self) -> None:
        self.places: dict[T, int] = {}

    def __call__(self, item: T) -> int:
        return self.places.setdefault(item, len(self.places))


class Details:
    def __init__(
        self,
        run: Reading,
        timeline: Timeline,
        answer: Answer,
        steps: Sequence[StepView],
        limits: Limits,
    ) -> None:
        self.run, self.timeline, self.answer, self.limits = run, timeline, answer, limits
        self.files = _files(run.current)
        self._text, self._version = Listing[str](), Listing[str]()
        self._result = Listing[tuple[float, int, int]]()
        self._tags = self._tagged(steps)
        self._listed = self._within_limit()
        self._runs = self._runs_by_task(steps)
        self._data = {
            "diffs": self._diffs(steps),
            "cases": self._cases(steps),
            "tasks": [self._task(identity) for identity in self._listed],
        }
        self.tags = {tag: len(tasks) for tag, tasks in self._tags.items()}
        self.tasks_left_out = len(run.catalog.placements) - len(self._listed)
        self.steps_left_out = len(run.entries) - 1 - len(steps)
        self.cut_at = _room(self._text.places, limits.characters)
        self.texts_cut = sum(len(text) > self.cut_at for text in self._text.places)

    def as_json(self, hidden: list[str]) -> str:
        """Safe inside a script element, as it holds no "<"."""

        def shown(text: str) -> str:
            return printable(clip(redact(text, hidden), self.cut_at).replace("\r\n", "\n"))

        data = self._data | {
            "texts": list(map(shown, self._text.places)),
            "versions": list(self._version.places),
            "results": list(self._result.places),
            "files": [[redact(text, hidden) for text in (f.name, f.text)] for f in self.files],
        }
        return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")

    def _tagged(self, steps: Sequence[StepView]) -> dict[str, set[str]]:
        """The tasks that each filter lists. When some must be left out, the first tags stay."""
        run, present = self.run, self.run.entries[-1].skill
        placements, latest = run.catalog.placements, self.timeline.latest
        sides = (task for c in run.status.conflicts for task in (*c.new, *c.old))
        failed = {task: skill == present for task, (skill, mark) in latest.items() if not mark.hard}
        return {
            "worse": self.answer.worse_tasks,
            "lost": self.answer.lost,
            "forgotten": self.answer.forgotten,
            "still_broken": self.answer.still_broken,
            "conflict": {task.identity for task in sides},
            "suspect": {task.identity for task in run.status.suspect_tasks},
            "broke": {p.task for step in steps for r in step.revisions for p in r.broke},
            "fails": {task for task, fresh in failed.items() if fresh},
            "failed": {task for task, fresh in failed.items() if not fresh},
            "passes": {t for t, (skill, mark) in latest.items() if mark.hard and skill == present},
            "passed": {t for t, (skill, mark) in latest.items() if mark.hard and skill != present},
            "held_out": {task for task, place in placements.items() if place.role == "held_out"},
            "retired": {t for t, p in placements.items() if p.retired and not p.task.erased},
            "erased": {task for task, place in placements.items() if place.task.erased},
        }

    def _within_limit(self) -> dict[str, None]:
        """In the order that they came."""
        tasks = self.run.catalog.placements
        first = [self._tags[tag] for tag in ("worse", "conflict", "suspect", "broke", "fails")]
        newest_first = [*tasks][::-1]
        ranked = sorted(newest_first, key=lambda task: [task not in each for each in first])
        chosen = set(ranked[: self.limits.tasks])
        return {task: None for task in tasks if task in chosen}

    def _runs_by_task(self, steps: Sequence[StepView]) -> dict[str, list[tuple[int, int]]]:
        """Each task's versions and results, oldest version first."""
        entries, names = self.run.entries, self._names(steps)
        marks = [mark for step in steps for mark in marks_of(step.entry)]
        for one in self.run.measurements:
            marks += [(entries[0].skill, pair.task, pair.parent) for pair in one.pairs]
            marks += [(entries[one.entry].skill, pair.task, pair.candidate) for pair in one.pairs]
        known = {mark.ref for *_, mark in marks}
        best = (p for step in steps for audit in step.entry.findings.slipped for p in audit.pairs)
        marks += [("best", p.task, p.parent) for p in best if p.parent.ref not in known]
        order = {skill: place for place, skill in enumerate(names)}
        runs: dict[str, dict[tuple[int, int], None]] = defaultdict(dict)
        for skill, task, mark in sorted(marks, key=lambda item: order.get(item[0], 0)):
            if task in self._listed:
                runs[task][self._version(names.get(skill, names[None])), self._mark(mark)] = None
        return {task: list(found) for task, found in runs.items()}

    def _names(self, steps: Sequence[StepView]) -> dict[str | None, str]:
        """What the page calls each version of the skill, in the order that they were written."""
        entries = self.run.entries
        names: dict[str | None, str] = {None: "As recorded", entries[0].skill: "At the start"}
        names["best"] = "At its capability's best"
        kept, listed = {entry.skill for entry in entries}, {s.entry.number: s for s in steps}
        for entry in entries:
            if step := listed.get(entry.number):
                for place, attempt in enumerate(entry.findings.attempts):
                    if attempt.skill not in kept:
                        fate = "waits" if step.waits and attempt is entry.admitted else "not kept"
                        name = f"{step.title_of(place)} in {step.title.lower()} ({fate})"
                        names.setdefault(attempt.skill, name)
            names.setdefault(entry.skill, self.run.after(entry.number).capitalize())
        names[entries[-1].skill] += " (current)"
        return names

    def _mark(self, mark: Mark) -> int:
        result = self.run.result(mark.ref)
        feedback = "" if mark.hard else result.feedback
        return self._result((round(value(mark), 3), self._text(result.reply), self._text(feedback)))

    def _task(self, identity: str) -> dict[str, Any]:
        placement = self.run.catalog.placements[identity]
        task, runs = placement.task, self._runs.get(identity, [])
        if task.recorded and not runs:
            reply, score = self._text(task.recorded.execution.output), task.recorded.score
            passed = -1 if score is None else float(score.hard)
            runs = [(self._version("As recorded"), self._result((passed, reply, self._text(""))))]
        return {
            "key": identity,
            "id": self._text(task.label),
            "group": self._text(task.group or self.run.capability_of(identity)),
            "role": self._text(ROLES[placement.role]),
            "input": self._text(_input(task)),
            "expected": self._text(_expected(task)),
            "tags": [tag for tag, tasks in self._tags.items() if identity in tasks],
            "runs": runs,
        }

    def _diffs(self, steps: Sequence[StepView]) -> dict[str, int]:
        """By the digests of the two skills."""
        entries = self.run.entries
        pairs = [(entries[0].skill, entries[-1].skill)]
        for step in steps:
            entry = step.entry
            pairs += [(revision.base, revision.attempt.skill) for revision in step.revisions]
            pairs += [(entry.parent, entry.skill)] * entry.changed
            pairs += [(entry.parent, a.skill) for a in [entry.admitted] if a and step.waits]
        skill = self.run.skill
        return {f"{a}-{b}": self._text(_diff(skill(a), skill(b))) for a, b in dict.fromkeys(pairs)}

    def _cases(self, steps: Sequence[StepView]) -> dict[str, list[list[object]]]:
        """Lists of tasks to show in place, each with its results before and after."""

        def cases(pairs: Iterable[Pair]) -> list[list[object]]:
            listed = (pair for pair in pairs if pair.task in self._listed)
            return [[p.task, self._mark(p.parent), self._mark(p.candidate)] for p in listed]

        found: dict[str, list[list[object]]] = {}
        for step in steps:
            number, slipped = step.entry.number, step.entry.findings.slipped
            found[f"{number}-slipped"] = cases(pair for audit in slipped for pair in audit.broke)
            for place, pairs in enumerate(step.falls.values()):
                found[f"{number}-fell-{place}"] = cases(pairs)
            for place, revision in enumerate(step.revisions):
                for kind in ("broke", "mended", "fixed"):
                    found[f"{number}-{place}-{kind}"] = cases(getattr(revision, kind))
        plain = {"suspects": self.run.status.suspect_tasks}
        for place, conflict in enumerate(self.run.status.conflicts):
            plain |= {f"conflict-{place}-new": conflict.new, f"conflict-{place}-old": conflict.old}
        for key, tasks in plain.items():
            found[key] = [[task.identity] for task in tasks if task.identity in self._listed]
        return {key: listed for key, listed in found.items() if listed}


def _room(texts: Iterable[str], most: int | None) -> int:
    """The greatest length to which texts can be cut, and fit."""
    lengths = list(map(len, texts))
    longest = max(lengths)
    if most is None or sum(lengths) <= most:
        return max(longest, SHORTEST_CUT) * 2  # hiding a secret can lengthen a text
    fits = bisect_right(range(longest), most, key=lambda room: sum(min(room, n) for n in lengths))
    return max(fits - 1, SHORTEST_CUT)


def _input(task: Task) -> str:
    if task.erased:
        return "(erased by sspe forget)"
    more = [f"{name}: {given}" for name, given in task.shared_metadata.items()]
    more += [f"[file: {file.name}]" for file in task.files] + ["[image]"] * len(task.images)
    return "\n".join([task.text, *more])


def _expected(task: Task) -> str:
    if task.standard:
        return f"{task.standard[0].capitalize()} by a person: {task.standard[1]}"
    if (wanted := task.should_trigger) is not None:
        return f"{'The skill' if wanted is True else wanted or 'No skill'} loads"
    return "\nor: ".join(task.answers) or "\n".join(task.expectations)


def _diff(old: Skill, new: Skill) -> str:
    """A line begins with "+", "-" or a space, or with "@" for a file's name or a gap."""
    paths, lines = {*old.files, *new.files}, list[str]()
    for line in diff(old, new).split("\n"):
        if line.startswith(("--- a/", "+++ b/")) and line[6:] in paths:
            lines += [f"@{line[6:]}"] * (len(paths) > 1 and line[0] == "+")
        elif line.startswith("@@"):
            lines += ["@\u22ef"] * bool(lines and lines[-1][0] != "@")
        elif line:
            lines.append(line if line[0] in "+- " else f"@{line}")
    return "\n".join(lines) or "@No line differs."


def _files(skill: Skill) -> list[File]:
    """A main text comes with its front matter, so that the file is ready for use."""

    def name(path: str) -> str:
        return path.removeprefix("parts/").replace("/", "-")

    files = [
        File(part, f"{name(part)}.txt", skill.parts[part])
        if kind == DESCRIPTION
        else File(path if skill.is_single else part, name(path), skill.files[path])
        for part, (path, kind) in skill.places.items()
    ]
    placed = {place.path for place in skill.places.values()}
    files += [File(path, name(path), t) for path, t in skill.files.items() if path not in placed]
    if len(skill.instructions) > 1:
        files.append(File("All parts as one text", "skill.md", skill.text))
    return files
