"""The careful gate: what deserves a proposal, and what each verdict teaches. See docs/gate.md."""

from collections.abc import Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, ClassVar

from sspe.core import rules
from sspe.core.data import Episode, Task, digest
from sspe.core.entries import Attempt, Audit, Cause, Risk, Verdict
from sspe.core.skill import Skill, unified_diff
from sspe.core.text import clip
from sspe.methods.agent_kinds import AgentKinds, Kind
from sspe.methods.candidate import Candidate, Decision, Draft, Goal, Ruling
from sspe.methods.cases import in_turn
from sspe.methods.gates import doubts
from sspe.methods.gates.base import NO_BANK, Brief, Policy, Slip, Suite
from sspe.methods.gates.duel import Duel
from sspe.methods.gates.evidence import Evidence
from sspe.methods.gates.gain import FAILING, MOST_RUNS, SLIP, WAVE, exact_gain, sampled_gain
from sspe.methods.gates.ledger import Account, Ledger, Note
from sspe.methods.gates.trial import Trial, as_audits, to_show
from sspe.methods.memory import Memory
from sspe.methods.operators import Filed
from sspe.methods.step import Step
from sspe.runtime.budget import together

MOST_CAPABILITIES = 48  # in one audit
LONGEST_REST = 16  # batches
FAILURES_SHOWN, PASSES_SHOWN = 4, 2  # on a revisit; beside a batch's failures
TURNED_DOWN, CHANGE_LENGTH = 4, 600
REVIEW_EVERY = 6  # changes of the skill, or as many as there are capabilities
RESTORATIONS = 3
SKIPS = {
    Cause.NO_BANK: NO_BANK,
    Cause.NOTHING_FAILS: "skipped, as the batch has full marks",
    Cause.SUSPECT: "skipped, as the failures' answers look wrong. sspe status lists them",
    Cause.CONFLICT: "skipped, as the failures are in conflict with older tasks. sspe status shows "
    "both sides, and sspe retire drops those that no longer hold",
    Cause.RESTING: "skipped, as the last proposals for this capability all missed",
}


class Careful:
    policy: ClassVar = Policy(
        audits_streams=True,
        one_diagnosis_call=True,
        remember_every=8,
        asks_for_edits=True,
        finds_guilty_edit=True,
        makes_room=True,
        owner_lines="needed",
    )

    def __init__(self, step: Step, memory: Memory) -> None:
        self.step, self.memory = step, memory
        self.ledger = ledger = Ledger.of(step.state, step.skill.digest)
        self.kinds = AgentKinds(step.rollouts, ledger.agents)
        self.evidence = cache(lambda handle: Evidence(handle, memory, ledger))
        self.last_duel: Duel | None = None
        options = step.settings
        writing = digest(options.guidance, options.repairs, options.writer, options.owner_lines)
        if writing != ledger.writing:  # earlier misses say little of the next proposal
            ledger.writing = writing
            for account in ledger.accounts.values():
                account.misses = 0
        if step.rolled_back:  # what a person undid comes back only for new tasks
            for account in ledger.accounts.values():
                account.stands_at_best(step.skill.digest, ledger.changes)
                account.awake, account.admitted = False, ""

    def brief(self, filed: Filed) -> Brief:
        for duplicate in self.memory.merged:
            self._merge(duplicate)
        batch: dict[str, list[Episode]] = {}
        for episode in self.step.episodes:
            if handle := filed.get(episode.task.identity):
                batch.setdefault(handle, []).append(episode)
        worth: dict[str, list[Episode]] = {}
        skipped = [Cause.NO_BANK]
        for handle, episodes in batch.items():
            found = self._worth_a_proposal(handle, episodes)
            if isinstance(found, Cause):
                skipped.append(found)
            else:
                worth[handle] = found
        if not worth:
            cause = max(skipped, key=list(SKIPS).index)
            return Brief((), (), Draft(None, SKIPS[cause], cause=cause))
        passes = [e for handle in worth for e in batch[handle] if e.passed][:PASSES_SHOWN]
        chosen = {e.task.identity for e in (*passes, *in_turn(worth.values()))}
        return self._briefed([e for e in self.step.episodes if e.task.identity in chosen], [*worth])

    async def backlog(self) -> Brief | None:
        if not self.step.exhaustive:
            return None
        accounts = self.ledger.accounts
        if self.ledger.rejections != len(self.step.rejections):  # the writer has news to act on
            self.ledger.rejections = len(self.step.rejections)
            for account in accounts.values():
                account.admitted = ""
        known = [
            handle for handle in self.memory.history((), unreached=False) if handle in accounts
        ]
        pools = [self.evidence(h) for h in sorted(known, key=lambda h: accounts[h].misses)]
        retried: set[str] = set()
        for place, pool in enumerate(pools):
            doubts.standing_conflict(pool)
            later = pools[place + 1 :]
            if self._willing(pool) and (
                episodes := await self._still_failing(pool, later, retried)
            ):
                return self._briefed(episodes, [pool.handle])
        return None

    async def slip(self) -> Slip | None:
        ledger = self.ledger
        due = list(filter(self._review_is_due, self.history((), Goal.RESTORE)))
        reviews: list[Audit] = list(filter(None, await together(*map(self._review, due))))
        if not any(ledger.accounts[handle].slipped for handle in due):
            return None
        # What made one slip may have harmed others, which then help to judge the repair.
        audits = [
            audit
            for audit in reviews
            if len(audit.broke) > len(audit.fixed) or ledger.accounts[audit.bank].slipped
        ]
        worst = max(audits, key=lambda audit: len(audit.broke))
        best = self.step.rollouts.journal.skill(ledger.accounts[worst.bank].best)
        verdict = Verdict(admitted=False, reason="it has slipped from its best", cause=Cause.HARM)
        lesson, *later = self._lessons(audits)
        return Slip(best, [audit.bank for audit in audits], Ruling(verdict, audits, lesson), later)

    async def run_ahead(self, skill: Skill, brief: Brief, risky: Sequence[str] = ()) -> None:
        if skill == self.step.skill:
            pools = list(map(self.evidence, brief.current))
            kind, shown = self._kind(brief.current), {e.task.identity for e in brief.episodes}
            order = in_turn(pool.for_gain(kind, shown) for pool in pools)
            if kind == Kind.REPEATABLE:
                await Duel(self.step.rollouts, skill, skill).pick([order], WAVE, most=FAILING)
            else:
                await self.step.rollouts.evaluate(skill, order[:WAVE])

    def history(self, current: Sequence[str], goal: Goal) -> list[str]:
        # The owner's own skill may already serve capabilities that the stream has yet to bring.
        unreached = bool(self.step.policy) or goal == Goal.SHORTER
        return self.memory.history(current, unreached=unreached)

    def needs_review(self, history: Sequence[str]) -> bool:
        return len(history) > MOST_CAPABILITIES

    def route(self, risks: Sequence[Risk]) -> list[str]:
        return rules.route_widely(risks, MOST_CAPABILITIES)

    async def judge(self, candidate: Candidate, suite: Suite, earlier: Sequence[Attempt]) -> Ruling:
        handles = [*suite.current, *suite.historical]
        while True:
            trial = Trial(self.step, self.evidence, candidate, suite, earlier, self.kinds)
            ruling = await trial.rule()
            self._learn(handles, trial.duel, self.step.skill)
            if ruling:
                self.last_duel = trial.duel
                return ruling

    def sealed(self, suite: Suite, decision: Decision) -> dict[str, Any]:
        ledger, won = self.ledger, decision.skill != self.step.skill
        handles = [*suite.current, *suite.historical]
        if won and self.last_duel and self.step.provisional:
            runs = {task: bouts[0][1].value for task, bouts in self.last_duel.bouts.items()}
            own = {h: [task.identity for task in self.evidence(h).tasks] for h in handles}
            scores = {h: {t: runs[t] for t in tasks if t in runs} for h, tasks in own.items()}
            ledger.promise(decision.skill.digest, scores)
        elif won and self.last_duel:
            ledger.changes += 1  # only to date the fixes: a change counts once it is seen in use
            self._learn(handles, self.last_duel, decision.skill)
            ledger.changes -= 1
        ledger.gains += won and suite.goal == Goal.GAIN
        for handle in suite.current:
            account = ledger.account(handle)
            if suite.goal == Goal.RESTORE:
                account.restorations = 0 if won else account.restorations + 1
            elif won:
                account.admitted, account.misses, account.rested = decision.skill.digest, 0, 0
                account.turned_down = []
            else:
                self._missed(handle, decision)
        for account in ledger.accounts.values():
            account.pack()
        ledger.agents = self.kinds.known
        return {"ledger": ledger.model_dump(exclude_defaults=True)}

    def _worth_a_proposal(self, handle: str, episodes: list[Episode]) -> list[Episode] | Cause:
        """The failures to work on, or why there are none."""
        pool = self.evidence(handle)
        account = pool.account
        for episode in episodes:
            if pool.usable(episode.task):
                account.notes.setdefault(episode.task.identity, Note())  # it joins the evidence
        for episode in episodes:
            if pool.usable(episode.task):
                pool.see(episode.task, episode.outcome, episode.skill)
        account.awake, account.admitted = True, ""
        failed = [e for e in episodes if not e.passed and e.task.identity not in self.step.withheld]
        if not self.memory.confirmed(handle):
            return Cause.NO_BANK
        if not failed:
            return Cause.NOTHING_FAILS
        if not (failed := [e for e in failed if not doubts.contested(pool, e.task)]):
            return Cause.CONFLICT
        if not (failed := [e for e in failed if not self._is_suspect(pool, e.task)]):
            return Cause.SUSPECT
        overdue = account.misses - self.ledger.patience(account)
        if overdue >= 0 and account.rested < min(LONGEST_REST, 2 ** (overdue + 1)):
            account.rested += 1
            return Cause.RESTING
        return self._to_show(pool, failed)

    def _to_show(self, pool: Evidence, failures: list[Episode]) -> list[Episode]:
        """Only a repeatable agent's gain may rest on tasks that were shown."""
        exact = self._kind([pool.handle]) == Kind.REPEATABLE
        return failures if exact or self.step.catalog.in_sample else pool.sparing(failures)

    def _is_suspect(self, pool: Evidence, task: Task) -> bool:
        return pool.note(task).suspect and task in doubts.suspects(pool.account, pool.tasks)

    def _has_patience(self, account: Account) -> bool:
        """Failures that came during a rest get one try."""
        return account.misses < self.ledger.patience(account) or account.rested > 0

    def _willing(self, pool: Evidence) -> bool:
        account = pool.account
        return account.awake and not account.admitted and self._has_patience(account)

    async def _still_failing(
        self, pool: Evidence, later: Sequence[Evidence], retried: set[str]
    ) -> list[Episode]:
        """Where the first few seem mended, the search runs ahead, also into `later`."""
        queue = [
            task
            for task in pool.open_failures()
            if not (self._is_suspect(pool, task) or doubts.contested(pool, task))
        ]
        skill, episodes = self.step.skill, list[Episode]()
        while queue and len(episodes) < FAILURES_SHOWN // 2:
            tasks, queue = queue[:FAILURES_SHOWN], queue[FAILURES_SHOWN:]
            wave = tasks
            mended = retried or (pool.note(tasks[0]).shown and not pool.account.misses)
            if mended and not episodes and any(task.identity not in retried for task in tasks):
                others = (
                    t for other in filter(self._willing, later) for t in other.open_failures()
                )
                wave = list(islice(chain(tasks, queue, others), 2 * WAVE))
            retried.update(task.identity for task in wave)
            outcomes = await self.step.rollouts.evaluate(skill, wave)
            for task, outcome in zip(tasks, outcomes, strict=False):
                if pool.see(task, outcome, skill.digest).fails and not self._is_suspect(pool, task):
                    episodes.append(Episode(task, outcome, skill.digest))
        return self._to_show(pool, episodes)

    def _briefed(self, episodes: Sequence[Episode], current: Sequence[str]) -> Brief:
        accounts = [self.ledger.account(handle) for handle in current]
        for episode in episodes:
            for account in accounts:
                if note := account.notes.get(episode.task.identity):
                    note.shown += 1
        missed = {key: (what, why) for a in accounts for key, what, why in a.turned_down}
        return Brief(episodes, current, turned_down=list(missed.values())[-TURNED_DOWN:])

    def _review_is_due(self, handle: str) -> bool:
        ledger, last = self.ledger, self.step.exhaustive
        account = ledger.accounts.get(handle)
        if not account or account.best in ("", ledger.skill):
            return False
        # Under luck a review is dear, and a later one has more to go on.
        exact = all(agent.kind == Kind.REPEATABLE for agent in ledger.agents.values())
        every = 1 if last else max(REVIEW_EVERY * (1 if exact else 2), len(ledger.accounts))
        retry = account.slipped and account.restorations < (RESTORATIONS if exact else 1 + last)
        return retry or ledger.changes - account.reviewed >= every

    def _lessons(self, audits: Sequence[Audit]) -> list[list[Audit]]:
        """For each pass of a repair. Under luck, one small cause mended is too little to see."""
        if self._kind([audit.bank for audit in audits]) == Kind.REPEATABLE:
            return [as_audits(to_show(self.step, audits, frozenset()))]
        passes = 1 + self.step.settings.repairs
        broken = as_audits(to_show(self.step, audits, frozenset(), FAILURES_SHOWN * passes))
        passes = max(1, min(passes, len(broken) // 2))
        return [broken[number::passes] for number in range(passes)]

    async def _review(self, handle: str) -> Audit | None:
        """The audit of the present skill against the capability's best."""
        pool, kind = self.evidence(handle), self._kind([handle])
        account, skill = pool.account, self.step.skill
        if account.reviewed != self.ledger.changes:
            account.restorations = 0
        if kind != Kind.REPEATABLE and not account.may_have_slipped:
            account.reviewed = self.ledger.changes
            return None
        best = self.step.rollouts.journal.skill(account.best)
        # The best skill was chosen for its good runs, so a noisy agent gets new ones.
        duel = Duel(self.step.rollouts, skill, best, (0, MOST_RUNS * (kind == Kind.NOISY)))
        if kind == Kind.REPEATABLE:
            order = sorted(pool.tasks, key=lambda task: -(pool.note(task).best or 0))
            order = [task for task in order if pool.note(task).best != 0]
            await duel.rollouts.evaluate(skill, order[: 2 * WAVE])  # most pass, so it needs them
            gain = await exact_gain(duel, order)
        else:
            gain = await sampled_gain(duel, pool.tasks, SLIP, reruns=kind == Kind.NOISY)
        self._learn([handle], duel, skill)
        for task in gain.tasks:
            pool.note(task).best = round(duel.bouts[task.identity][0][1].value, 3)
        account.reviewed, account.slipped = self.ledger.changes, gain.shown
        audit = duel.audit(handle, "historical", gain.tasks)
        swapped = (
            pair.model_copy(update={"parent": pair.candidate, "candidate": pair.parent})
            for pair in audit.pairs
        )
        return audit.model_copy(update={"pairs": tuple(swapped)})

    def _kind(self, handles: Sequence[str]) -> Kind:
        return self.kinds.of([task for handle in handles for task in self.evidence(handle).tasks])

    def _learn(self, handles: Sequence[str], duel: Duel, skill: Skill) -> None:
        """Note the runs of one of the duel's skills."""
        outcomes = duel.baseline
        if skill != duel.parent:
            outcomes = {task: bouts[0][1] for task, bouts in duel.bouts.items()}
        for pool in map(self.evidence, handles):
            for task in pool.tasks:
                if outcome := outcomes.get(task.identity):
                    pool.see(task, outcome, skill.digest)

    def _missed(self, handle: str, decision: Decision) -> None:
        account = self.ledger.account(handle)
        account.misses, account.rested = account.misses + 1, 0
        proposal = next(iter(decision.attempts), None)
        # With nothing new to see, a writer that declines or repeats itself will do so again.
        if not proposal or proposal.skill in [key for key, _, _ in account.turned_down]:
            account.awake = False
        if not proposal:
            return
        diff = unified_diff(self.step.skill, self.step.rollouts.journal.skill(proposal.skill))
        lines = [x for x in diff.splitlines() if x[:1] in "+-" and x[:4] not in ("--- ", "+++ ")]
        why = "it harmed other tasks" if proposal.verdict.cause == Cause.HARM else decision.reason
        missed = proposal.skill, clip("\n".join(lines), CHANGE_LENGTH), why
        account.turned_down = [*account.turned_down, missed][-TURNED_DOWN:]
        others = [self.evidence(audit.bank) for audit in proposal.audits if audit.broke]
        exact = self._kind([handle]) == Kind.REPEATABLE
        doubts.note_trade(self.evidence(handle), others, proposal, exact=exact)

    def _merge(self, duplicate: str) -> None:
        if gone := self.ledger.accounts.pop(duplicate, None):
            self.ledger.account(self.memory.resolve(duplicate)).notes.update(gone.notes)
