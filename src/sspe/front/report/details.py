"""What the page shows on request: tasks, replies and diffs, as JSON for page.js.

Texts, results and versions are each listed once, and named by their place in the list.
"""

import base64
import io
import json
import zipfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sspe.core.data import Task
from sspe.core.entries import Pair
from sspe.core.rote import quoted
from sspe.core.secrets import redact
from sspe.core.skill import DESCRIPTION, Skill
from sspe.core.text import clip
from sspe.front.report.answer import Answer
from sspe.front.report.steps import StepView
from sspe.front.report.timeline import Timeline
from sspe.front.wording import printable
from sspe.session.history.log import diff

SHORTEST_CUT = 200  # characters
ROLES = {"stream": "learnt from", "bank": "only used in tests", "held_out": "held out"}
SOURCES = {"present": "", "other": ", with another agent or scorer"}


class Limits(NamedTuple):
    steps: int | None = None
    tasks: int | None = None
    characters: int | None = None


LIMITS = Limits(steps=1000, tasks=20_000, characters=20_000_000)


class File(NamedTuple):
    """A part of the skill, or a file that travels with it."""

    title: str
    name: str  # to save it under. Empty if it lies in a folder, which only the archive can keep.
    text: str
    path: str = ""  # of instructions, whose lines are shown with their evidence


class Listing(dict[Any, int]):
    """Gives each item its place, as it is first looked up."""

    def __missing__(self, item: Any) -> int:
        return self.setdefault(item, len(self))


class Details:
    def __init__(
        self, timeline: Timeline, answer: Answer, steps: Sequence[StepView], limits: Limits
    ) -> None:
        self.run = run = timeline.run
        self.timeline, self.answer, self.limits = timeline, answer, limits
        self.files = _files(run.current)
        self._text, self._version, self._result = Listing(), Listing(), Listing()
        self._tags = self._tagged(steps)
        self._listed = self._within_limit()
        self._runs = self._runs_by_task(steps)
        self.origins = Listing()  # lines of one origin share a list of tasks
        self._data = {
            "diffs": self._diffs(steps),
            "cases": self._cases(steps) | self._cases_of_lines(),
            "tasks": [self._task(identity) for identity in self._listed],
        }
        self.tags = {tag: len(tasks) for tag, tasks in self._tags.items()}
        self.tasks_left_out = len(run.catalog.placements) - len(self._listed)
        self.steps_left_out = len(run.entries) - 1 - len(steps)
        self.cut_at = _room(self._text, limits.characters)
        self.texts_cut = sum(len(text) > self.cut_at for text in self._text)

    def as_json(self, hidden: list[str]) -> str:
        """Safe inside a script element, as it holds no "<"."""

        def shown(text: str) -> str:
            return printable(clip(redact(text, hidden), self.cut_at).replace("\r\n", "\n"))

        data = self._data | {
            "texts": list(map(shown, self._text)),
            "versions": list(self._version),
            "results": list(self._result),
            "files": [[redact(text, hidden) for text in (f.name, f.text)] for f in self.files],
            "archive": _archive(self.run.current, hidden),
        }
        return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")

    def _tagged(self, steps: Sequence[StepView]) -> dict[str, set[str]]:
        """The tasks that each filter lists. When some must be left out, the first tags stay."""
        run, latest = self.run, self.timeline.latest
        placements, now = run.catalog.placements, run.scores(run.entries[-1].skill)
        sides = (task for c in run.status.conflicts for task in (*c.new, *c.old))
        failed = {task for task, score in latest.items() if score < 1 and task not in now}
        by_rote = quoted(run.current, list(map(run.catalog.task, failed)))  # so no step runs them
        return {
            "worse": self.answer.worse_tasks,
            "lost": self.answer.lost,
            "forgotten": self.answer.forgotten,
            "still_broken": self.answer.still_broken,
            "conflict": {task.identity for task in sides},
            "suspect": {task.identity for task in run.status.suspect_tasks},
            "broke": {p.task for step in steps for r in step.revisions for p in r.broke},
            "fails": {task for task, score in now.items() if score < 1},
            "passes": {task for task, score in now.items() if score == 1},
            "failed": failed - by_rote,
            "quoted": by_rote,
            "passed": {task for task, score in latest.items() if score == 1 and task not in now},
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

    def _runs_by_task(self, steps: Sequence[StepView]) -> dict[str, dict[tuple[int, int], None]]:
        """Each task's versions and results, oldest version first."""
        found: dict[str, dict[tuple[int, int], None]] = defaultdict(dict)
        for skill, name in self._names(steps).items():
            for task, runs in self.run.board.under(skill).items():
                for ref in runs.refs if task in self._listed and runs.source != "reported" else ():
                    found[task][self._version[name + SOURCES[runs.source]], self._reply(ref)] = None
        return found

    def _names(self, steps: Sequence[StepView]) -> dict[str, str]:
        """What the page calls each version of the skill, in the order that they were written."""
        entries, kept = self.run.entries, set(self.run.board.lineage)
        names = {entries[0].skill: "At the start"}
        for step in steps:
            for revision in step.revisions:
                waits = step.waits and revision.attempt is step.entry.admitted
                name = f"{revision.title} in {step.title.lower()}"
                if (skill := revision.attempt.skill) not in kept:
                    names.setdefault(skill, f"{name} ({'waits' if waits else 'not kept'})")
            names.setdefault(step.entry.skill, f"After {step.title.lower()}")
        current = entries[-1].skill
        return names | {current: f"{names.get(current, 'The skill')} (current)"}

    def _reply(self, ref: str) -> int:
        found, text = self.run.outcome(ref), self._text
        why = "" if found.score.hard else found.score.feedback or found.execution.failure
        return self._result[round(found.value, 3), text[found.execution.output], text[why]]

    def _task(self, identity: str) -> dict[str, Any]:
        placement = self.run.catalog.placements[identity]
        task, runs, text = placement.task, [*self._runs[identity]], self._text
        if recorded := task.recorded:
            passed = -1 if recorded.score is None else float(recorded.score.hard)
            result = self._result[passed, text[recorded.execution.output], text[""]]
            runs.insert(0, (self._version["As recorded"], result))
        return {
            "key": identity,
            "id": text[task.label],
            "group": text[task.group or self.run.capability_of(identity)],
            "role": text[ROLES[placement.role]],
            "input": text[_input(task)],
            "expected": text[_expected(task)],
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
        return {f"{a}-{b}": self._text[_diff(skill(a), skill(b))] for a, b in dict.fromkeys(pairs)}

    def _cases(self, steps: Sequence[StepView]) -> dict[str, list[list[object]]]:
        """Lists of tasks to show in place, each with its results before and after."""

        def cases(pairs: Iterable[Pair]) -> list[list[object]]:
            listed = (pair for pair in pairs if pair.task in self._listed)
            return [[p.task, *map(self._reply, (p.parent.ref, p.candidate.ref))] for p in listed]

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

    def _cases_of_lines(self) -> dict[str, list[list[object]]]:
        """The tasks that brought each line. Those with a reply before and after come first."""
        run, found = self.run, {}
        for line in run.blame.lines:
            if (line.entry, line.origin) not in self.origins:
                entry = run.entries[line.entry]
                fixed = [pair.task for pair in entry.admitted.fixed] if entry.admitted else []
                before, after = map(run.board.under, (line.origin.skill, entry.skill))
                cases: list[list[object]] = [
                    [task, *(self._reply(side[task].refs[0]) for side in (before, after))]
                    if task in before and task in after
                    else [task]
                    for task in dict.fromkeys([*line.origin.tasks, *fixed])
                    if task in self._listed
                ]
                key = f"line-{self.origins[line.entry, line.origin]}"
                own = int(len(line.origin.tasks) == 1)  # as a worked example has
                found[key] = cases[:own] + sorted(cases[own:], key=len, reverse=True)
        return found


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
        return "" if "/" in path.removeprefix("parts/") else path.removeprefix("parts/")

    files = [
        File(part, f"{part.replace('/', '-')}.txt", skill.parts[part])
        if kind == DESCRIPTION
        else File(path if skill.is_single else part, name(path), skill.files[path], path)
        for part, (path, kind) in skill.places.items()
    ]
    placed = {place.path for place in skill.places.values()}
    files += [File(path, name(path), t) for path, t in skill.files.items() if path not in placed]
    if len(skill.instructions) > 1:
        files.append(File("All parts as one text", "skill.md", skill.text))
    return files


def _archive(skill: Skill, hidden: list[str]) -> str:
    """A skill of several files as a zip, in base64."""
    contents = {path: redact(text, hidden).encode() for path, text in skill.files.items()}
    contents |= {path: base64.b64decode(data) for path, data in skill.binaries.items()}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in contents.items():
            member = zipfile.ZipInfo(path)  # with no date, so that the page is always the same
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return base64.b64encode(buffer.getvalue()).decode() if len(contents) > 1 else ""
