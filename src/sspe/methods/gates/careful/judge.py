"""Judge one candidate: a likely gain, and no harm wherever it can show. See docs/judging.md."""

from collections.abc import Sequence
from dataclasses import dataclass

from sspe.core import stats
from sspe.core.data import Task, seeded
from sspe.core.entries import Attempt, Audit, Cause, Verdict
from sspe.core.skill import Skill
from sspe.core.text import counted
from sspe.evidence.comparison import LIKELY, Claim, Comparison
from sspe.evidence.noise import Noise
from sspe.evidence.paired import PairedRun
from sspe.evidence.sampling import varied
from sspe.methods.candidate import Candidate, Goal, Ruling
from sspe.methods.gates.careful.audits import as_audits, fixed_in, guilty_edit, to_show
from sspe.methods.gates.careful.conflicts import traded
from sspe.methods.gates.careful.context import Context, unquoted
from sspe.methods.gates.careful.pinned import SURE_RUNS

SCREEN = 32  # tasks of one audit, shared among the old capabilities however many they are
MAX_SCREEN = 12  # of one capability
GAIN_EFFECT = 0.28
HARM = Claim(prior=0.25, effect=-0.5)
RESTORATION = Claim(prior=0.7, effect=0.12)  # the skill in use is known to be harmed
REPAIRED = 0.85  # the prior of a repair, when the draft before it gained
TRADE = 2  # tasks that a capability must gain for each that it really loses
SMALL_GAIN = 2  # tasks
STRAY = 1 / 8  # of a capability's tasks: the most that a mere change of wording is taken to flip
STRAY_TRADE = 4  # and that a change must fix for each stray loss in an older one
CHECKED = 3  # losses that are run again, to tell harm from chance
UNPROVEN = Verdict(
    admitted=False, reason="it may be right, but its gain is unproven", cause=Cause.UNPROVEN
)
BY_ROTE = UNPROVEN.model_copy(
    update={"reason": "it may be right, but it fixes only tasks that it quotes"}
)


@dataclass
class ChangeJudge:
    """Judges one proposal, and then each of its repairs."""

    context: Context
    goal: Goal
    current: Sequence[str]  # where a gain is sought
    others: Sequence[str]  # longest unaudited first
    targets: Sequence[Task] = ()  # the failures that it was written for
    gained: bool = False  # an earlier attempt was found to gain
    previous: Skill | None = None  # the attempt that is being repaired
    excused: bool = False  # a loss was put down to chance, since the repair only moved it

    async def __call__(self, candidate: Candidate, earlier: Sequence[Attempt]) -> Ruling:
        context = self.context
        paired = PairedRun(context.runner, candidate.parent, candidate.skill)
        self.previous = context.step.rollouts.journal.skill(earlier[-1].skill) if earlier else None
        self.excused = False
        broken = {pair.task for attempt in earlier for pair in attempt.broke}
        own = unquoted(context.pooled(self.current), candidate.skill)

        # A repair that missed its mark shows soonest where the harm was.
        hurt = {audit.bank for attempt in earlier for audit in attempt.audits if audit.net < 0}
        first = [handle for handle in self.others if handle in hurt]
        if harmed := await self._harmed(paired, first, broken):
            return await self._refuse(paired, harmed, earlier)

        verdict = Verdict(admitted=True, reason="no loss was found", cause=Cause.NO_LOSS)
        if self.goal != Goal.SHORTER:
            verdict = await self._test_gain(paired, own, candidate, earlier)
        if not verdict.admitted:
            found = paired.comparison(own)
            if not found.wins and await self._fixes_quoted(paired):
                verdict = BY_ROTE
            if found.wins and await self._breaks(paired, found):
                return await self._refuse(paired, self.current, earlier)
            return Ruling(verdict, self._audits(paired), repairable=False)

        harmed, _ = await context.runner.together(
            self._harmed(paired, [handle for handle in self.others if handle not in first], broken),
            paired.screen(self._to_screen(paired, own, broken, MAX_SCREEN)),
        )
        pinned = await paired.screen(list(filter(context.can_run, context.step.catalog.pinned())))
        harmed += map(context.handle_of, await paired.broken(pinned))
        found = paired.comparison(own)
        breaks, audits = await self._breaks(paired, found), self._audits(paired)
        gains_too_little = len(found.wins) < TRADE * len(found.losses)
        if breaks and (gains_too_little or traded(context, audits) or harmed):
            harmed += self.current
        if harmed:
            return await self._refuse(paired, harmed, earlier)
        if not self._outweighs_losses(audits):
            return Ruling(UNPROVEN, audits, repairable=False)
        strength = "; ".join(filter(None, [verdict.strength, _safety(audits)]))
        verdict = verdict.model_copy(update={"strength": strength})
        if breaks:
            lesson = to_show(context, audits, self.current)
            return Ruling(verdict, audits, lesson, losses=len(found.losses))
        await paired.run(self._raced(paired, own))  # for the record. The table has these.
        return Ruling(verdict, self._audits(paired), lesson=(), losses=len(found.losses))

    async def _fixes_quoted(self, paired: PairedRun) -> bool:
        """Whether it quotes every failure and fixes some, as a rule on an error's code may."""
        if unquoted(self.targets, paired.new):
            return False
        await paired.run(self.targets[:CHECKED])
        return bool(paired.comparison(self.targets).wins)

    def _raced(self, paired: PairedRun, tasks: Sequence[Task]) -> list[Task]:
        """Return the unpaired tasks that have run under both skills, and never varied."""
        runner, old, new = self.context.runner, paired.old.digest, paired.new.digest
        ran = (task for task in tasks if (new, task.identity) in runner.outcomes)
        unpaired = (task for task in ran if task.identity not in paired.tasks)
        return [t for t in unpaired if runner.is_steady(old, t) and runner.is_steady(new, t)]

    def _outweighs_losses(self, audits: Sequence[Audit]) -> bool:
        """Whether the fixes make up for the losses that were put down to chance."""
        fixed, broke = sum(len(a.fixed) for a in audits), sum(len(a.broke) for a in audits)
        if self.excused:
            return fixed >= STRAY_TRADE * broke
        if self.goal == Goal.GAIN and is_close(self.context, audits):
            return fixed >= TRADE * broke
        return fixed >= broke or self.goal != Goal.GAIN or len(fixed_in(audits)) > SMALL_GAIN

    async def _test_gain(
        self,
        paired: PairedRun,
        own: Sequence[Task],
        candidate: Candidate,
        earlier: Sequence[Attempt],
    ) -> Verdict:
        """Test for a gain. A repair needs less proof, as does a writer with a good record."""
        state, sample = self.context.state, self.context.sample(own, self.targets)
        claim = RESTORATION if self.goal == Goal.RESTORE else Claim(state.hit_rate, GAIN_EFFECT)
        if self.gained:
            claim = claim._replace(prior=max(claim.prior, REPAIRED))
        gain = await paired.test(sample, claim)
        if gain.confidence(claim) < LIKELY and sample.mostly_passes:
            gain = await self._lasting_changes(paired, gain)
        confidence = gain.confidence(claim)
        if earlier:  # a repair is not about the tasks that the draft before it left alone
            still = {p.task for audit in earlier[-1].audits for p in audit.pairs if not p.change}
            bystanders = paired.comparison(task for task in own if task.identity in still)
            self._add_noise(len(bystanders.losses), paired.scoring(bystanders.runs))
        elif self.goal == Goal.GAIN:
            state.proposals, state.gains = state.proposals + 1, round(state.gains + confidence, 3)

        unseen = paired.comparison((t for t in own if t.identity not in candidate.shown), sample)
        if not (gain.wins and (gain.net > 0 or len(gain.wins) > len(gain.losses))):
            return Verdict(admitted=False, reason="it gains nothing", cause=Cause.NO_GAIN)
        if confidence < LIKELY or gain.net <= 0:
            return UNPROVEN
        if unseen.confidence(HARM) > LIKELY and await self._breaks(paired, unseen):
            return UNPROVEN
        self.gained = True
        return Verdict(
            admitted=True,
            reason=f"it gains on tasks that the writer {'did not see' if unseen.wins else 'saw'}",
            cause=Cause.GAIN,
            basis="unseen" if unseen.wins else "seen",
            strength=f"the gain is about {min(confidence, 0.99):.0%} likely to be real",
        )

    async def _lasting_changes(self, paired: PairedRun, gain: Comparison) -> Comparison:
        """Count only the changes that come in run after run, if some fix does.

        Where failures are rare, a passing task stands for many, and one slip would outweigh a fix.
        """
        if not self.context.state.noise.reruns_differing:
            return gain
        fixed = await paired.lasting(gain.wins)
        if len(fixed) == 1:
            fixed = await paired.lasting(fixed, SURE_RUNS)
        if not fixed:
            return gain
        lasting = {*fixed, *await paired.lasting(gain.losses)}
        runs = {task: paired.changes[task] if task in lasting else [0.0] for task in gain.runs}
        return Comparison(runs, gain.weights)

    async def _breaks(self, paired: PairedRun, found: Comparison) -> bool:
        """Whether more tasks broke than noise explains, and stay broken when run again."""
        noise = self.context.state.noise
        if noise.explains(len(found.losses), paired.scoring(found.runs)):
            return False
        checked = [paired.tasks[task] for task in found.losses[:CHECKED]]
        if noise.reruns_differ:
            await paired.run([task for task in checked if len(paired.changes[task.identity]) < 2])
        repeated = [paired.tasks[task] for task in paired.comparison(checked).losses]
        return 2 * len(repeated) > len(checked) and bool(await paired.broken(repeated))

    async def _harmed(
        self, paired: PairedRun, handles: Sequence[str], broken: set[str]
    ) -> list[str]:
        """Return the capabilities that lose. Each is screened, and tested in full if in doubt."""
        context, runner = self.context, self.context.runner
        each = SCREEN  # a shorter skill has no gain to show, and is rare
        if self.goal != Goal.SHORTER:
            handles = handles[:SCREEN]
            each = min(MAX_SCREEN, SCREEN // max(1, len(handles)))

        async def loses(handle: str) -> bool:
            tasks = unquoted(context.evidence(handle), paired.new)
            unknown = [task for task in varied(tasks) if runner.last_score(task) is None]
            await runner.evaluate(paired.old, unknown[: max(0, each - len(tasks) + len(unknown))])
            screened = self._to_screen(paired, tasks, broken, each)
            losses = len(await paired.screen(screened))
            if not context.state.noise.explains(losses, len(screened)):
                found = await paired.test(context.sample(tasks, screened), HARM, first=screened)
                most = 2 * len(found.losses) > len(tasks)  # two tasks are too few for the test
                if found.confidence(HARM) > LIKELY or (most and await self._breaks(paired, found)):
                    if not await self._is_stray(paired, found):
                        return True
                    self.excused = True
            self._add_noise(losses, len(screened))
            return False

        found = await runner.together(*map(loses, handles))
        return [handle for handle, lost in zip(handles, found, strict=True) if lost]

    async def _is_stray(self, paired: PairedRun, found: Comparison) -> bool:
        """Whether a small loss is put down to a model's way of flipping tasks under any edit.

        It is if the repair only moved it. So that a capability does not go unlearnt for a task or
        two, it also is where a repair has missed and little else can be tried: the writer has only
        examples, or a whole proposal has missed too and this agent has flipped tasks before.
        """
        state, lost = self.context.state, [paired.tasks[task] for task in found.losses]
        if not (0 < len(lost) <= STRAY * len(found.runs) and self.goal == Goal.GAIN):
            return False
        moved = await self._moved(lost)
        if moved == lost or state.noise.reruns_differing:
            return moved == lost
        self._add_noise(len(moved), len(moved))
        missed = any(state.capability(handle).misses for handle in self.current)
        guided = not self.context.step.settings.writes_rules
        return bool(self.previous and (guided or (missed and state.noise.bystanders_flipped)))

    async def _moved(self, broken: Sequence[Task]) -> list[Task]:
        """Those that held before the last repair, which was not about them.

        A model flips a few tasks under any edit, so the next repair would break others again.
        """
        if not (self.previous and self.goal == Goal.GAIN):
            return []
        runs = await self.context.runner.evaluate(self.previous, broken)
        return [task for task, run in zip(broken, runs, strict=True) if run.score.hard]

    def _to_screen(
        self, paired: PairedRun, tasks: Sequence[Task], broken: set[str], count: int
    ) -> list[Task]:
        """Return tasks that can lose: those that broke before, and then a varied sample."""
        scoring = [task for task in tasks if self.context.runner.last_score(task)]
        seeded(paired.new.digest).shuffle(scoring)
        scoring.sort(key=lambda t: (t.identity not in broken, t.identity not in paired.tasks))
        return varied(scoring)[:count]

    def _add_noise(self, losses: int, tasks: int) -> None:
        self.context.runner.measured.add(Noise(bystanders=tasks, bystanders_flipped=losses))

    def _audits(self, paired: PairedRun) -> list[Audit]:
        pinned = map(self.context.handle_of, self.context.step.catalog.pinned())
        return as_audits(self.context, paired, self.current, [*self.others, *pinned])

    async def _refuse(
        self, paired: PairedRun, harmed: Sequence[str], earlier: Sequence[Attempt]
    ) -> Ruling:
        audits = self._audits(paired)
        lesson = to_show(self.context, audits, harmed)
        count = counted(sum(len(audit.broke) for audit in audits if audit.bank in harmed), "task")
        verdict = Verdict(admitted=False, reason=f"it breaks {count}", cause=Cause.HARM)
        broken = [paired.tasks[pair.task] for audit in lesson for pair in audit.broke][:2]
        if not earlier:  # the writer mostly sees the cause by itself
            return Ruling(verdict, audits, lesson)
        if is_close(self.context, earlier[0].audits) and await self._moved(broken):
            return Ruling(verdict, audits, lesson, repairable=False)
        return Ruling(verdict, audits, lesson, await guilty_edit(self.context, paired, broken))


def is_close(context: Context, audits: Sequence[Audit]) -> bool:
    """Whether a candidate fixed a few tasks and broke about as many, and no re-run will differ."""
    if context.state.noise.reruns_differing:
        return False
    fixed, broke = len(fixed_in(audits)), sum(len(audit.broke) for audit in audits)
    return broke > 0 and fixed <= (TRADE * broke if broke <= SMALL_GAIN else SMALL_GAIN)


def _safety(audits: Sequence[Audit]) -> str:
    old = [audit for audit in audits if audit.role == "historical"]
    changes = [pair.change for audit in old for pair in audit.pairs]
    changes += [0.0 for audit in old for _ in audit.held]
    return f"in older groups, {stats.strength(changes)}" if changes else ""
