"""`sspe blame`: what brought each line of the skill, and which tasks need it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from pydantic import Field

from sspe.core.data import Record, Task
from sspe.core.entries import Entry
from sspe.core.errors import InputError
from sspe.core.events import Phase
from sspe.core.rote import quoted
from sspe.core.skill import MAIN, Skill
from sspe.core.text import counted, headline
from sspe.evidence.ablation import Ablation, Ablator, Need, Use, removable
from sspe.evidence.noise import Noise
from sspe.evidence.runner import Runner
from sspe.evidence.sampling import varied
from sspe.methods.state import LearnerState
from sspe.runtime.rollouts import Job
from sspe.session.approvals import Review
from sspe.session.estimate import estimate_evaluations
from sspe.session.evaluate import Selection
from sspe.session.narration import changes
from sspe.session.results import Estimate
from sspe.store.folder import Run

Authors = dict[str, list[tuple[str, int]]]  # path -> each line, with the entry that added it
EXAMPLE = "A task was copied in, as a worked example"
SENTENCE = 300  # characters
RUNS_A_TASK, RUNS_A_LINE = 6, 7  # to find the lines that matter


class Origin(NamedTuple):
    diagnosis: str
    tasks: tuple[str, ...]  # identities of the failures that the line was written for
    skill: str  # digest of the one that failed them


class Blamed(Record):
    path: str
    line: int
    text: str
    entry: int
    added_by: str  # the entry, in words
    diagnosis: str
    tasks: list[str]  # ids
    fixed: dict[str, list[str]]  # by that entry as a whole
    verdict: Use
    needed_by: list[str]  # ids
    origin: Origin = Field(exclude=True)  # ids can repeat between groups
    need: Need = Field(exclude=True)


class Blame(Record):
    lines: list[Blamed]
    tested: int  # tasks, in the last test of this very skill


def blame_of(run: Run, ablation: Ablation | None = None, entries: Sequence[Entry] = ()) -> Blame:
    """Trace each line to its entry. `entries`: as a caller has read them from a live run."""
    journal, versions = run.journal, dict[str, Authors]()
    entries = entries or list(journal.entries())
    catalog, current = run.catalog, entries[-1].skill
    for entry in entries:
        restores = entry.kind in ("rollback", "edit") and entry.skill in versions
        if not entry.number or (entry.changed and not restores):
            before = versions.get(entry.parent, {})
            versions[entry.skill] = _traced(before, journal.skill(entry.skill), entry.number)
    # An approval's reasons are in the step that proposed its change.
    steps = {one.sealed: one.entry for _, one in journal.read("decision", Review)}
    ablation = ablation or Ablation.latest(journal, current) or Ablation(tasks=0, lines=[])
    needs, lines = dict(ablation.lines), []
    inputs = {" ".join(task.text.split()): task.identity for task in catalog.tasks()}
    for path in sorted(versions[current], key=lambda path: (path != MAIN, path)):
        for line, (text, number) in enumerate(versions[current][path], 1):
            entry, need = entries[number], needs.get((path, line), Need(use="untested"))
            step = entries[steps.get(number, number)]
            origin = _origin(run, step, text)
            question, arrow, _ = text.rpartition(" ->")
            if step.admitted and arrow and question in inputs:
                origin = Origin(EXAMPLE, (inputs[question],), step.parent)
            found = Blamed(
                path=path,
                line=line,
                text=text,
                entry=number,
                added_by=f"{entry.kind} {number}" if number else "start",
                diagnosis=headline(" ".join(origin.diagnosis.split()), SENTENCE),
                tasks=[catalog.task(task).label for task in origin.tasks],
                fixed=changes(entry.admitted, catalog)[0] if entry.admitted else {},
                verdict=need.use,
                needed_by=[catalog.task(task).label for task in need.tasks],
                origin=origin,
                need=need,
            )
            lines.append(found)
    return Blame(lines=lines, tested=ablation.tasks)


def _traced(before: Authors, skill: Skill, number: int) -> Authors:
    """Give each line the entry that added it. A moved line keeps its own, and a copy is new."""
    stayed, moved = dict[tuple[str, int], int](), defaultdict(list)
    for path, old in before.items():
        texts = [text for text, _ in old], skill.files.get(path, "").splitlines()
        for tag, start, end, first, _ in SequenceMatcher(None, *texts, False).get_opcodes():
            for place, (text, author) in enumerate(old[start:end], first):
                if tag == "equal":
                    stayed[path, place] = author
                else:
                    moved[text.strip()].append(author)
    after: Authors = {path: [] for path in skill.files}
    for path, whole in skill.files.items():
        for place, text in enumerate(whole.splitlines()):
            earlier = [stayed[path, place]] if (path, place) in stayed else moved[text.strip()]
            after[path].append((text, earlier.pop(0) if earlier else number))
    return after


def _origin(run: Run, entry: Entry, text: str) -> Origin:
    """Return why a line was written: for the step's failures, or for what a draft broke."""
    findings, attempts = entry.findings, entry.findings.attempts
    drafts = (run.journal.skill(attempt.skill).lines() for attempt in attempts[:-1])
    first = next((n for n, lines in enumerate(drafts) if text.strip() in lines), len(attempts) - 1)
    audits = attempts[first - 1].audits if first > 0 else findings.slipped
    if attempts and (broke := tuple(pair.task for audit in audits for pair in audit.broke)):
        cause = "An earlier draft broke" if first else "The skill had lost"
        said = f"{cause} {counted(len(broke), 'task')}, so: {attempts[first].summary}"
        return Origin(said, broke, attempts[first - 1].skill if first else entry.parent)
    failed = tuple(findings.diagnoses) or tuple(s.task for s in entry.batch if not s.mark.hard)
    said = attempts[first].summary if entry.admitted else findings.reason
    diagnoses = Counter(filter(None, findings.diagnoses.values()))
    return Origin(max(diagnoses, key=diagnoses.__getitem__, default=said), failed, entry.parent)


def tasks_to_test(selection: Selection, limit: int | None) -> list[Task]:
    """Return the tasks that are neither held out nor quoted in the skill."""
    placements = selection.session.run.catalog.placements
    tasks = [task for task in selection.tasks if placements[task.identity].role != "held_out"]
    by_rote = quoted(selection.skill, tasks)
    if not (tasks := varied(task for task in tasks if task.identity not in by_rote)):
        raise InputError("Every task is held out, or quoted in the skill. Evolve with more tasks.")
    return tasks[:limit]


def estimate_test(selection: Selection, tasks: Sequence[Task]) -> Estimate:
    lines = len(removable(selection.skill))
    least, most = (
        RUNS_A_TASK + matter * (1 + RUNS_A_LINE / len(tasks)) for matter in (lines / 10, 2 * lines)
    )
    sides = [(selection.engine, selection.skill)]
    found = estimate_evaluations(sides, tasks, least=least, most=most)
    note = "The low end is where a tenth of the lines matter. Stored results cost nothing again."
    return found.model_copy(update={"notes": [note, *found.notes]})


async def ablate(selection: Selection, tasks: Sequence[Task]) -> Ablation:
    """Test each line, and remember the result for the report and for `compact`."""
    journal, skill, emit = selection.journal, selection.skill, selection.engine.emit
    known = LearnerState.of(journal.snapshot().state).noise
    noise = Noise(bystanders=known.bystanders, bystanders_flipped=known.bystanders_flipped)
    async with selection.running([Job(skill, task, 1) for task in tasks]):
        emit(Phase(f"Running {counted(len(tasks), 'task')} without each line"))
        ablator = Ablator(Runner(rollouts := selection.engine.rollouts, skill, noise))
        if not (usable := await ablator.usable(tasks)):
            raise InputError(
                "The skill passes no task reliably, so none can show that it needs a line. "
                "See why with sspe eval."
            )
        found = await ablator.run(usable)
    if not rollouts.visiting and found != Ablation.latest(journal, skill.digest):
        journal.append("ablation", f"{skill.digest}/{journal.count('ablation')}", found)
    return found
