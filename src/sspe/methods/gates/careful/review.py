"""Hold each capability against its best skill, and write a repair for a slip."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sspe.core.data import Task
from sspe.core.edits import edits_between
from sspe.core.entries import Attempt, Audit, Cause, Edit, Verdict
from sspe.evidence.comparison import LIKELY, Claim, Comparison
from sspe.evidence.paired import PairedRun
from sspe.evidence.sampling import in_turn, varied
from sspe.methods.candidate import Draft, Goal
from sspe.methods.cases import audit_cases
from sspe.methods.gates.careful.audits import MAX_SHOWN, as_audits, first_to_break, to_show
from sspe.methods.gates.careful.context import Context, unquoted
from sspe.methods.operators import Repair, Setback, Writer
from sspe.methods.state import MAX_RESTORATIONS

EVERY = 8  # changes of the skill, or as many as there are capabilities
REVIEWED_TASKS = 48
SLIP = Claim(prior=0.2, effect=-0.25)
SLIPPED = Verdict(admitted=False, reason="it has slipped from its best", cause=Cause.HARM)


@dataclass(frozen=True)
class Slip:
    """Capabilities that did better under an earlier skill. Each audit has that as its parent."""

    audits: list[Audit]
    worst: PairedRun


def adopt_gains(context: Context) -> None:
    """Record a gain that is now in use as the capability's best, unless it is below that."""
    runner, state, step = context.runner, context.state, context.step
    skill = step.left or step.skill.digest
    for handle, own in state.capabilities.items():
        if own.admitted != skill:
            continue
        own.admitted = ""
        tasks = context.evidence(handle)
        scores = ((task, runner.score(own.best, task), runner.score(skill, task)) for task in tasks)
        if not own.slipped and Comparison.of_scores(scores).net >= 0:
            own.best, own.reviewed = skill, state.changes - (skill != step.skill.digest)


async def find_slip(context: Context, *, final: bool) -> Slip | None:
    """Review the capabilities that are due. If `final`, any change makes one due."""
    state, skill = context.state, context.step.skill
    period = max(EVERY, len(state.capabilities))
    every = 1 if final else period

    async def review(handle: str) -> tuple[PairedRun, Comparison]:
        own = state.capabilities[handle]
        paired = PairedRun(context.runner, context.step.rollouts.journal.skill(own.best), skill)
        tasks = unquoted(context.evidence(handle), paired.old, skill)
        # A slip's own repairs do not renew its tries, or one that is only luck would have no end.
        if not own.slipped or state.changes - own.reviewed >= period:
            own.failed_restorations = 0
        own.reviewed = state.changes
        claim = SLIP._replace(prior=LIKELY) if own.slipped else SLIP
        screened = varied(tasks)[:REVIEWED_TASKS]
        found = Comparison({})
        if await paired.screen(screened):
            found = await paired.test(context.sample(tasks, screened), claim, first=screened)
        own.slipped = found.net < 0 and found.confidence(claim) > LIKELY
        return paired, found

    due = [
        handle
        for handle, own in state.capabilities.items()
        if own.best != skill.digest
        and (
            state.changes - own.reviewed >= every or (own.slipped and not gave_up(context, handle))
        )
    ]
    reviews = dict(zip(due, await context.runner.together(*map(review, due)), strict=True))
    # Small losses that no one capability proves may be clear in all together.
    every_run = {task: runs for _, found in reviews.values() for task, runs in found.runs.items()}
    weights = {task: w for _, found in reviews.values() for task, w in found.weights.items()}
    spread = Comparison(every_run, weights, state.noise.rate).confidence(SLIP) > LIKELY
    if not (spread or any(state.capabilities[handle].slipped for handle in due)):
        return None
    audits = []
    for handle, (paired, found) in reviews.items():
        if (state.capabilities[handle].slipped or found.z < -1) and not gave_up(context, handle):
            state.capabilities[handle].slipped = True
            audits += as_audits(context, paired, (), [handle])
    return Slip(audits, reviews[min(audits, key=lambda a: a.net).bank][0]) if audits else None


def gave_up(context: Context, handle: str) -> bool:
    return context.state.capability(handle).failed_restorations >= MAX_RESTORATIONS


async def write_restoration(context: Context, writer: Writer, slip: Slip) -> tuple[Draft, set[str]]:
    """Return a repair of the slip, and the tasks that its writer was shown.

    A slip may have several causes, so the writer is asked again while unseen tasks stay broken.
    """
    step, handles = context.step, [audit.bank for audit in slip.audits]
    broken = in_turn([step.catalog.task(pair.task) for pair in a.broke] for a in slip.audits)
    guilty = await _guilty_commit(context, slip.worst, broken)
    repair, shown = Repair(Goal.RESTORE, slip.worst.old), set[str]()
    draft, skill, audits = Draft(None, "no repair may be tried"), step.skill, slip.audits
    for _ in range(1 + step.settings.repairs):
        found = Attempt(skill=skill.digest, audits=tuple(audits), verdict=SLIPPED)
        cases = audit_cases(step, to_show(context, audits, handles))
        repair = replace(repair, setbacks=[*repair.setbacks, Setback(skill, found, cases, guilty)])
        written = await writer.project(repair)
        if written.skill is None or written.skill == skill:
            return (draft if draft.skill else replace(written, skill=None)), shown
        draft, skill, guilty = written, written.skill, []
        shown |= {case.task for case in cases}
        paired = PairedRun(context.runner, slip.worst.old, skill)
        unseen = [task for task in broken if task.identity not in shown]
        if not await paired.screen(unseen[: 2 * MAX_SHOWN]):
            break
        audits = as_audits(context, paired, (), handles)
    return draft, shown


async def _guilty_commit(context: Context, paired: PairedRun, broken: Sequence[Task]) -> list[Edit]:
    versions, best = context.state.versions, paired.old.digest
    since = versions[len(versions) - versions[::-1].index(best) :] if best in versions else versions
    chain = [best, *since]
    skill = context.step.rollouts.journal.skill
    own = [task for task in broken if task.identity in paired.tasks]
    bad = await first_to_break(context, lambda number: skill(chain[number]), len(since), own[:4])
    return edits_between(skill(chain[bad - 1]), skill(chain[bad]))
