"""One candidate before the careful gate: a gain first, and then harm wherever it can show."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from sspe.core import stats
from sspe.core.data import Task, counted
from sspe.core.entries import NOTICEABLE, Attempt, Audit, AuditRole, Basis, Cause, Pair, Verdict
from sspe.core.refusals import copied
from sspe.methods.agent_kinds import AgentKinds, Kind
from sspe.methods.candidate import Candidate, Goal, Ruling
from sspe.methods.cases import in_turn
from sspe.methods.gates.base import Suite
from sspe.methods.gates.doubts import suspects
from sspe.methods.gates.duel import Duel, change
from sspe.methods.gates.evidence import Evidence
from sspe.methods.gates.gain import (
    FAILING,
    FEWEST_FIXED,
    GAIN,
    MOST_FAILURES,
    MOST_RUNS,
    RESTORATION,
    exact_gain,
    fixed_among,
    sampled_gain,
)
from sspe.methods.gates.harm import LEANING, RUIN_TASKS, breadth, exact_harm, sampled_harm
from sspe.methods.memory import UNFILED
from sspe.methods.step import Step
from sspe.runtime.budget import together
from sspe.runtime.rollouts import Job

MOST_SHOWN_BROKEN, MOST_SHOWN_FIXED = 6, 2
WIDER = 2  # after a repair, and for a shorter skill, which has no gain to show


class Trial:
    def __init__(
        self,
        step: Step,
        evidence: Callable[[str], Evidence],
        candidate: Candidate,
        suite: Suite,
        earlier: Sequence[Attempt],
        kinds: AgentKinds,
    ) -> None:
        self.step, self.evidence, self.candidate = step, evidence, candidate
        self.suite, self.earlier, self.kinds = suite, earlier, kinds
        self.tasks = [t for h in (*suite.current, *suite.historical) for t in evidence(h).tasks]
        self.kind = kinds.of(self.tasks)
        self.exact = self.kind == Kind.REPEATABLE
        self.plan = RESTORATION if suite.goal == Goal.RESTORE else GAIN
        self.duel = Duel(step.rollouts, candidate.parent, candidate.skill, (self._first_run(), 0))
        self.compared: dict[tuple[str, AuditRole], list[Task]] = {}

    def _first_run(self) -> int:
        """A restoration was shown the parent's unlucky runs, which leaves it the lucky ones."""
        if self.suite.goal != Goal.RESTORE or self.kind != Kind.NOISY:
            return 0
        tries = max(self.evidence(handle).account.restorations for handle in self.suite.current)
        return MOST_RUNS * (2 + tries)

    async def rule(self) -> Ruling | None:
        """None, if the agent proves to be of another kind than was assumed."""
        ruling = await self._audit()
        if ruling.verdict.cause == Cause.HARM and self.kinds.of(self.tasks) == self.kind:
            broken = [self.duel.tasks[p.task] for p in in_turn(a.broke for a in ruling.audits)]
            await self.kinds.examine(self.duel.parent, self.duel.candidate, broken, broken)
            await self._seek_stray_fixes(ruling.audits)
        return ruling if self.kinds.of(self.tasks) == self.kind else None

    async def _seek_stray_fixes(self, audits: Sequence[Audit]) -> None:
        """An edit that flips a bystander's tasks both ways shows the agent to be chaotic.

        A closing line may be too slight a rewording to show it, and a few flips would then refuse
        every revision.
        """
        if not self.exact or self.suite.goal != Goal.GAIN:
            return
        used = self.candidate.shown | self.duel.tasks.keys()
        queues = [
            [
                task
                for task in self.evidence(audit.bank).tasks
                if self.kinds.may_stray(task) and task.identity not in used
            ]
            for audit in audits
            if audit.bank != UNFILED  # no bystander: it may hold the edit's own kind of task
            for lost in [len(audit.broke)]
            if audit.role == "historical" and 0 < lost < max(RUIN_TASKS, len(audit.pairs) / 2)
        ]
        failing = in_turn(await self.duel.pick(queues[:2], MOST_FAILURES, most=FAILING))
        tasks = failing[:MOST_FAILURES]
        for task, bout in zip(tasks, await self.duel.run(tasks), strict=True):
            self.kinds.note_stray(task, fixed=change(bout) >= NOTICEABLE)

    async def _audit(self) -> Ruling:
        suite = self.suite
        # A repair that missed its mark shows soonest where the harm was.
        last = self.earlier[-1].audits if self.earlier else ()
        least = 1 if self.exact else LEANING
        hurt = {audit.bank for audit in last if len(audit.broke) - len(audit.fixed) >= least}
        first = [handle for handle in suite.historical if handle in hurt]
        if harmed := await self._seek_harm(first):
            return self._refused(harmed)
        basis = None if suite.goal == Goal.SHORTER else await self._seek_gain()
        if suite.goal != Goal.SHORTER and not basis:
            await self._examine_gain()
            verdict = Verdict(admitted=False, reason=self._no_gain(), cause=Cause.NO_GAIN)
            if suite.goal != Goal.RESTORE:  # a fresh proposal is as likely to help as a repair
                return Ruling(verdict, self.audits, repairable=False)
            return Ruling(verdict, self.audits, lesson=())
        rest = [handle for handle in (*suite.current, *suite.historical) if handle not in first]
        *_, harmed = await together(
            self._run_next_batch(), self._examine_gain(), self._seek_harm(rest)
        )
        return self._refused(harmed) if harmed else Ruling(self._admitted(basis), self.audits)

    async def _run_next_batch(self) -> None:
        """A proposal with a sure gain is mostly admitted. A repair is less so, and runs none."""
        if self.exact and self.suite.goal == Goal.GAIN and not self.earlier:
            jobs = [Job(self.candidate.skill, task) for task in self.step.upcoming]
            await self.step.rollouts.run(jobs, control=self.candidate.parent)

    @cached_property
    def audits(self) -> list[Audit]:
        by_role = sorted(self.compared.items(), key=lambda item: item[0][1] != "current")
        return [self.duel.audit(handle, role, tasks) for (handle, role), tasks in by_role if tasks]

    async def _seek_gain(self) -> Basis | None:
        in_sample = self.step.catalog.in_sample
        pools = [self.evidence(handle) for handle in self.suite.current]
        shown = frozenset() if in_sample else self.candidate.shown
        order = in_turn(self._fair(pool, pool.for_gain(self.kind, shown)) for pool in pools)
        if not self.exact:
            aimed = {task for pool in pools for task in pool.nearest(shown)}
            reruns = self.kind == Kind.NOISY
            gain = await sampled_gain(self.duel, order, self.plan, reruns=reruns, aimed=aimed)
            self._file("current", pools, gain.tasks)
            return ("seen" if in_sample else "unseen") if gain.shown else None
        gain = await exact_gain(self.duel, order)
        self._file("current", pools, gain.tasks)
        unseen = fixed_among(self.duel, gain.tasks)
        if in_sample:
            return "seen" if unseen else None
        if gain.shown:
            return "unseen"
        # A rare fault may have no other instance. Then the tasks that were shown can back it up.
        told = [t for p in pools for t in self._fair(p, p.tasks) if t.identity in shown]
        [told] = await self.duel.pick([told], len(told), most=FAILING)
        if unseen + len(told) < FEWEST_FIXED or (not unseen and len(gain.tasks) > len(told)):
            return None
        await self.duel.run(told)
        self._file("seen", pools, told)
        seen = fixed_among(self.duel, told)
        if unseen + seen < FEWEST_FIXED or (not unseen and len(gain.tasks) > seen):
            return None
        return "unseen" if unseen else "seen"

    async def _examine_gain(self) -> None:
        tasks = [task for handle in self.suite.current for task in self._gained(handle)]
        changes = self.duel.changes(tasks)
        moved = [t for t, size in zip(tasks, changes, strict=True) if abs(size) >= NOTICEABLE]
        # A rewording flips some tasks, and never all.
        doubtful = moved if len(moved) < len(tasks) else []
        await self.kinds.examine(self.duel.parent, self.duel.candidate, moved, doubtful)

    def _fair(self, pool: Evidence, tasks: Sequence[Task]) -> list[Task]:
        """Without those that the candidate could pass by rote, and those that look wrong."""
        candidate, in_sample = self.candidate, self.step.catalog.in_sample
        added = "\n".join(candidate.skill.lines_not_in(candidate.parent))
        doubted = {task.identity for task in suspects(pool.account, pool.tasks)}

        def by_rote(task: Task) -> bool:
            if not (pool.note(task).shown or task.identity in candidate.shown):
                return False
            named = not in_sample and pool.likeness.singles_out(added, task)
            return named or copied(task, candidate.skill)

        return [task for task in tasks if task.identity not in doubted and not by_rote(task)]

    async def _seek_harm(self, handles: Sequence[str]) -> Sequence[str]:
        if not handles:
            return ()
        suite, duel = self.suite, self.duel
        wider = WIDER if self.earlier or suite.goal == Goal.SHORTER else 1
        size = breadth(len(suite.current) + len(suite.historical))
        broken = {p.task for attempt in self.earlier for a in attempt.audits for p in a.broke}
        rotation = self.step.settings.seed, self.step.index, self.candidate.skill.digest
        # Where results can be luck, a task that a repair was fitted to would flatter it.
        # It comes last, since it may be broken still.
        fitted = frozenset() if self.exact else self.candidate.shown
        orders = {
            handle: sorted(
                (
                    task
                    for task in self.evidence(handle).for_harm(self.kind, broken, rotation)
                    if not duel.runs(task) and task.identity not in fitted - broken
                ),
                key=lambda task: task.identity in fitted,
            )
            for handle in handles
        }
        gained = {handle: self._gained(handle) for handle in suite.current if handle in handles}
        if self.exact:
            # Widen where it went wrong. With many capabilities, all at once would cost too much.
            everywhere = len(handles) < len(suite.historical) or size > breadth(
                len(handles) * wider
            )
            harm = await exact_harm(
                duel, orders, size * (wider if everywhere else 1), gained, self._excused
            )
        else:
            harm = await sampled_harm(duel, orders, wider, gained, reruns=self.kind == Kind.NOISY)
        for handle, tasks in harm.tasks.items():
            self.compared[handle, "guard" if handle in suite.current else "historical"] = [*tasks]
        return harm.harmed

    def _gained(self, handle: str) -> list[Task]:
        return self.compared.get((handle, "current"), []) + self.compared.get((handle, "seen"), [])

    def _excused(self, handle: str, task: Task) -> bool:
        """A wrong answer, which the parent gave by chance, must not veto the right rule."""
        [(old, new)] = self.duel.bouts[task.identity]
        pool = self.evidence(handle)
        if new.value >= old.value or not pool.likeness.at_odds(task, new.execution.output):
            return False
        like = pool.likeness.like(task)
        fell = (bouts[0] for other, bouts in self.duel.bouts.items() if other in like)
        return sum(after.value < before.value for before, after in fell) < FEWEST_FIXED

    def _file(self, role: AuditRole, pools: Sequence[Evidence], tasks: Sequence[Task]) -> None:
        for pool in pools:
            own = {task.identity for task in pool.tasks}
            self.compared[pool.handle, role] = [task for task in tasks if task.identity in own]

    def _refused(self, harmed: Sequence[str]) -> Ruling:
        audits = [audit for audit in self.audits if audit.bank in harmed]
        broken = counted(sum(len(audit.broke) for audit in audits), "task")
        verdict = Verdict(admitted=False, reason=f"it loses on {broken}", cause=Cause.HARM)
        fixed = [(a, p) for a in self.audits if a.role == "current" for p in a.fixed]
        hints = fixed[: min(MOST_SHOWN_FIXED, len(fixed) // 4)]
        chosen = [*to_show(self.step, audits, self.candidate.shown), *hints]
        return Ruling(verdict, self.audits, as_audits(chosen))

    def _no_gain(self) -> str:
        if not any(audit.fixed for audit in self.audits):
            return "it gains nothing"
        if self.exact:
            return "it gains nothing beyond a lone task, or those that the writer saw"
        return "it gains nothing that could not be chance"

    def _admitted(self, basis: Basis | None) -> Verdict:
        guarded = {
            handle: self.duel.changes(tasks)
            for (handle, role), tasks in self.compared.items()
            if role in ("guard", "historical") and tasks
        }
        strength = _no_loss(guarded)
        if basis is None:
            reason = "no capability loses"
            return Verdict(admitted=True, reason=reason, cause=Cause.NO_LOSS, strength=strength)
        seen = "were shown to the writer" if basis == "seen" else "the writer was not shown"
        luck = f"luck passes this test {self.plan.error:.0%} of the time at most"
        return Verdict(
            admitted=True,
            reason=f"it gains on tasks that {seen}",
            cause=Cause.GAIN,
            basis=basis,
            strength=f"{'the agent repeats its results' if self.exact else luck}; {strength}",
        )


def _no_loss(guarded: Mapping[str, list[float]]) -> str:
    pooled = stats.strength([change for changes in guarded.values() for change in changes])
    if len(guarded) < 2:
        return f"where harm could show, {pooled}" if guarded else "no other task could show harm"
    weakest = stats.strength(min(guarded.values(), key=lambda changes: len(changes) + sum(changes)))
    return f"where harm could show, {pooled} (in the least tested capability, {weakest})"


def to_show(
    step: Step, audits: Sequence[Audit], shown: frozenset[str], most: int = MOST_SHOWN_BROKEN
) -> list[tuple[Audit, Pair]]:
    """Half of the broken tasks at most, so that the others can judge the repair."""
    placements = step.catalog.placements
    by_role = (
        [(audit, p) for p in sorted(audit.broke, key=_change) if placements[p.task].role == role]
        for role in ("bank", "stream")
        for audit in audits
    )
    broken = sorted(in_turn(by_role), key=lambda item: item[1].task not in shown)
    return broken[: max(1, min(most, len(broken) // 2))]


def as_audits(chosen: Sequence[tuple[Audit, Pair]]) -> list[Audit]:
    return [audit.model_copy(update={"pairs": (pair,)}) for audit, pair in chosen]


def _change(pair: Pair) -> float:
    return pair.change
