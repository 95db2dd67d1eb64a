"""`sspe fix`: make a few cases pass and break no guard, with no run around it."""

from functools import partial
from typing import Any

from sspe.adapters.project.suite import PYTEST
from sspe.adapters.scorers import scorer_specs
from sspe.adapters.scorers.feedback import FOLLOWS
from sspe.adapters.scorers.normalize import is_same
from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Task
from sspe.core.entries import Attempt, Cause
from sspe.core.errors import BudgetReached, InputError
from sspe.core.events import Phase
from sspe.core.rote import quoted
from sspe.core.skill import Skill, neutral_skill, unified_diff
from sspe.core.text import counted
from sspe.evidence.paired import PairedRun
from sspe.methods.gates.careful.audits import fixed_in
from sspe.methods.gates.careful.learner import Careful
from sspe.methods.gates.careful.pinned import broken_guards, still_failing, usual_scores
from sspe.methods.step import Step
from sspe.readers.tasks import Sources, read_all
from sspe.runtime.calls import Calls
from sspe.session.advice import UNREAD
from sspe.session.models import NoModel
from sspe.session.narration import as_runner_up, few
from sspe.session.results import Fix, Guard, RunnerUp, spending
from sspe.session.session import Session
from sspe.session.setup import method_options
from sspe.store.skill_files import write_files
from sspe.store.skill_source import GivenSkill
from sspe.store.user_files import updated_files

OLD_POLICY = "If a guard holds the old policy, correct it or take it out, and run this again."
STRONGER = "Try a stronger --model, or give --guidance."
FITS_SEVERAL = ("contains", "regex")  # scorers under which one reply may give two answers


def typed_case(text: str | None, expected: Any, feedback: str | None) -> list[Task]:
    """The case that --input gives, if it does."""
    if text is None and expected is None and feedback is None:
        return []
    expected = None if expected == "" else expected
    if not text or (expected is None and not feedback):
        raise InputError(
            "Give the task as --input, with the right reply as --expected, or with what was wrong "
            "as --feedback."
        )
    metadata = {"feedback": feedback} if feedback else {}
    return [Task(input=text, expected=expected, metadata=metadata, line=1)]


async def fix(session: Session, sources: Sources, guarded: Sources, *, write: bool) -> Fix:
    given, engine = session.given or GivenSkill(neutral_skill()), session.engine
    if write and not all(map(given.locate, given.skill.files)):
        raise InputError("--write needs a file to write to. Give --skill as a path, for each part.")
    # Unlike `session.read`, this keeps a logged reply that has only a comment.
    named = read_all(sources, session.settings, engine.notify, session.settings.columns).tasks
    given.refuse_task_files({task.source for task in named})
    if not (cases := list(map(_pinned, named))):
        raise InputError("Name a file of cases, or give one as --input with --expected.")
    read = session.read(guarded)
    engine.feedback.assume(read)
    engine.prepare([*cases, *read])
    try:
        async with session.running():
            engine.feedback.trusted = False  # so far only assumed
            await engine.check_judge(read)
            result, skill = await Fixer(session, given, cases, read).run()
    except BudgetReached as error:  # no run keeps the work, so the usual advice would mislead
        error.args = (f"{str(error).partition('. ')[0]}, so the skill is as it was.",)
        raise
    if not (write and result.diff):
        return result
    try:
        files = updated_files(given, skill)
    except InputError as error:  # the fix is paid for, and can be made by hand
        error.so_far = result.model_dump()
        raise
    changed = [path for path, new in files.items() if not path.exists() or path.read_bytes() != new]
    write_files(files)
    return result.model_copy(update={"written": list(map(str, changed))})


def _pinned(task: Task) -> Task:
    """Pin a case. With `feedback` and no answer, the judge checks that a reply follows it."""
    update: dict[str, Any] = {"pinned": True, "split": None}
    if (feedback := task.complaint) and not task.answers:
        update["expectations"] = (*task.expectations, FOLLOWS.format(feedback))
        update["scorer"] = ("judge",)
    return Task(**dict(task) | update)


class Fixer:
    """One step of the default learner, on tasks that no run holds."""

    def __init__(self, session: Session, given: GivenSkill, cases: list[Task], read: list[Task]):
        skill, self.diff = given.skill, partial(unified_diff, given.skill, name=given.own_name)
        self.engine, self.skill, self.catalog = session.engine, skill, Catalog()
        is_own = session.settings.agent is not None and not session.settings.project
        self.may_read_its_file = is_own and bool(given.locations)
        usable = [t for t in read if t.split != "held_out" and self.engine.can_score(t)]
        if len(usable) < len(read):
            left_out = counted(len(read) - len(usable), "guard")
            self.engine.notify(f"Left out {left_out}: held out, or with no way to score a reply.")
        self.cases, self.guards = self._place(cases, "cases"), self._place(usable, "guards")
        step = Step(
            skill=skill,
            episodes=(),
            state={},
            index=0,
            planned=0,
            settings=method_options(session.settings, skill, catalog=self.catalog),
            catalog=self.catalog,
            rollouts=self.engine.rollouts,
            calls=Calls(NoModel(), self.engine.budget, "fix"),
            policy=tuple(skill.lines()) if session.given else (),
            start=skill,
        )
        step.keep(skill)
        self.learner = Careful(step)
        self.runner = self.learner.context.runner

    async def run(self) -> tuple[Fix, Skill]:
        cases, guards, emit = self.cases, self.guards, self.engine.emit
        if rivals := [t for t in (*cases, *guards) if any(self._contradict(c, t) for c in cases)]:
            why = "Not fixed: another task has the same input as a case, and another answer."
            return self._result(f"{why} {OLD_POLICY}", in_the_way=list(map(_guard, rivals)))

        emit(Phase(f"Trying {counted(len(cases), 'case')}"))
        if not (failing := await still_failing(self.runner, self.skill, cases)):
            said = "every case already passes" if cases[1:] else "the case already passes"
            return self._result(f"Nothing to fix: {said}. No guard was run.", fixed=True)
        if skipped := [e.task.label for e in failing if e.outcome.execution.skipped]:
            raise InputError(f"pytest skips {few(skipped)}, so nothing can show it fixed.")

        self._add_writer()
        emit(Phase(f"Running {counted(len(guards), 'guard')} with the skill as it is"))
        await usual_scores(self.runner, guards)
        emit(Phase("Writing and testing a fix"))
        passing = [case for case in cases if case not in [e.task for e in failing]]
        update = await self.learner.fix(failing, [*passing, *guards])
        if update.skill != self.skill:
            return await self._fixed(update.skill, len(failing))
        harmful = [a for a in update.findings.attempts if a.verdict.cause == Cause.HARM]
        if harmful:
            return await self._blocked(harmful[-1], [*passing, *guards])
        if short := [a for a in update.findings.attempts if a.verdict.cause == Cause.NO_GAIN]:
            best = max(reversed(short), key=lambda attempt: len(fixed_in(attempt.audits)))
            return await self._fell_short(best, [episode.task for episode in failing])
        faults = [fault.partition(": ")[2] for fault in self.learner.step.calls.degraded[-1:]]
        return self._result(" ".join([f"Not fixed: {update.findings.reason}.", *faults, STRONGER]))

    def _add_writer(self) -> None:
        """Give the step its model, only now since even the model's check is paid for."""
        engine = self.engine
        self.learner.step.calls.model = engine.models.writer()
        writes_rules = self.learner.step.settings.writes_rules
        if not (writes_rules or any(case.answers for case in self.cases)):
            raise InputError(
                "The guided writer teaches by expected answers, and no case has one. Give the "
                "right reply as --expected, or a --model that can write rules."
            )
        engine.models.refuse_unknown_prices()
        engine.budget.preflight = engine.check_models

    async def _fixed(self, skill: Skill, count: int) -> tuple[Fix, Skill]:
        guards, usual = self.guards, await usual_scores(self.runner, self.guards)
        by_rote = quoted(skill, guards) - quoted(self.skill, guards)
        failing = [_guard(task).id for task in guards if usual[task.identity] < 1]
        held = sum(usual[t.identity] == 1 and t.identity not in by_rote for t in guards)
        rest = {"already failed": len(failing), "are quoted": len(guards) - held - len(failing)}
        counts = [f"{held} held", *(f"{n} {what}" for what, n in rest.items() if n)]
        checked = f"{counted(len(guards), 'guard')} ran and none broke: {', '.join(counts)}"
        if not any(usual.values()):
            cause = "every guard already failed" if guards else "no guard was given"
            checked = f"nothing was checked, as {cause}"
        how = " by quoting" if quoted(skill, self.cases) - quoted(self.skill, self.cases) else ""
        verdict = f"Fixed {counted(count, 'case')}{how}; {checked}."
        return self._result(verdict, skill, fixed=True, held=held, already_failing=failing)

    async def _blocked(self, attempt: Attempt, guards: list[Task]) -> tuple[Fix, Skill]:
        """Report every guard that the attempt breaks. Its test stopped at the first."""
        draft = self.engine.rollouts.journal.skill(attempt.skill)
        broken = await broken_guards(PairedRun(self.runner, self.skill, draft), guards)
        replies = [run.execution.output for run in await self.runner.evaluate(draft, broken)]
        in_the_way = list(map(_guard, broken, replies))
        names = [guard.id for guard in in_the_way]
        reason = f"breaks {counted(len(names), 'guard')}"
        verdict = f"Not fixed: the closest fix {reason} ({few(names)}). {OLD_POLICY}"
        closest = self._closest(attempt, reason, broke=names, tested=len(guards))
        return self._result(verdict, in_the_way=in_the_way, runner_up=closest)

    async def _fell_short(self, attempt: Attempt, cases: list[Task]) -> tuple[Fix, Skill]:
        draft = self.engine.rollouts.journal.skill(attempt.skill)
        left = await still_failing(self.runner, draft, cases)
        reason = f"leaves {counted(len(left), 'case')} failing"
        if len(cases) > 1:
            reason += f" ({few([_guard(episode.task).id for episode in left])})"
        verdict = f"Not fixed: the closest fix {reason}, so no guard was run on it. {STRONGER}"
        if self.may_read_its_file and any(episode.task.agent != PYTEST for episode in left):
            verdict += f" {UNREAD}"
        return self._result(verdict, runner_up=self._closest(attempt, reason))

    def _closest(self, attempt: Attempt, reason: str, **figures: Any) -> RunnerUp:
        draft = self.engine.rollouts.journal.skill(attempt.skill)
        figures |= {"reason": f"it {reason}", "diff": self.diff(draft)}
        return as_runner_up(attempt, self.skill, draft, self.catalog).model_copy(update=figures)

    def _result(
        self, verdict: str, skill: Skill | None = None, *, fixed: bool = False, **more: Any
    ) -> tuple[Fix, Skill]:
        skill = skill or self.skill
        more |= spending(self.engine.budget.spend)
        more |= {"skill": skill.text, "parts": skill.parts, "diff": self.diff(skill)}
        return Fix(fixed=fixed, verdict=verdict, guards=len(self.guards), **more), skill

    def _place(self, tasks: list[Task], pool: str) -> list[Task]:
        """The tasks that are new. One that asks something else of a known input counts as new."""
        placed, known = [], self.catalog.placements
        for task in tasks:
            twin = known.get(task.identity)
            own = task.known_by(task.version) if twin else task
            if not (twin and twin.task.version == task.version) and own.identity not in known:
                self.catalog.add(Placement(task=own, role=task.split or "stream", pool=pool))
                placed.append(own)
        return placed

    def _contradict(self, case: Task, other: Task) -> bool:
        if case.input_key != other.input_key or not (case.answers and other.answers):
            return False
        specs = (spec for t in (case, other) for spec in scorer_specs(t, self.engine.settings))
        same = (is_same(ours, theirs) for ours in case.answers for theirs in other.answers)
        return not (any(same) or any(spec in FITS_SEVERAL for spec in specs))


def _guard(task: Task, output: str = "") -> Guard:
    expected = " or ".join(task.answers or task.expectations)
    return Guard(id=task.id or task.where, input=task.text, expected=expected, output=output)
