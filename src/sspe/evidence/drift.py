"""Find out whether an agent still gives the results that are stored for it.

docs/evolve.md says when this runs.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from sspe.core.catalog import Placement
from sspe.core.data import Execution, Task, seeded
from sspe.core.entries import Entry
from sspe.core.events import Notice, Phase
from sspe.core.text import counted, percent
from sspe.evidence.comparison import Comparison, change_between
from sspe.evidence.noise import Noise
from sspe.runtime.reuse import Job
from sspe.runtime.rollouts import Rollouts
from sspe.store.journal import Journal
from sspe.store.records import Epoch, Recheck, Rechecked

PAUSE_SECONDS = 3600
WAVE, MAX_RESULTS = 12, 48
FIRST_SKILLS_SHARE = 4  # of the first wave
RECENT_ENTRIES = 8  # whose skills fill the sample, if the current one has too few results
FIRST_REPLICATE = 1_000_000  # above any that a gate asks for
ODDS = 80  # each of the two directions reaches them by chance once in 80 times
MIN_SHIFT = 1 / 8  # a noisy agent whose mean has moved less than this is not pursued
MIN_CHANGES = 4  # if one of three runs differs, chance makes it the stored one a third of the time
PROOF = 24  # re-runs that agreed, and none that did not
FindTask = Callable[[str], Task | None]  # by identity, if the task may run again


def declare(rollouts: Rollouts) -> None:
    """Store each task's present agent and scorer, for readers that have no engine."""
    if rollouts.visiting:
        return
    if any(rollouts.agent_key(task) != key for key, task in rollouts.declared.items()):
        rollouts.declared, rollouts.declared_to = {}, 0
    journal = rollouts.journal
    placed = dict(journal.read("task", Placement, rollouts.declared_to))
    latest = {placement.task.identity: placement for placement in placed.values()}
    tasks = [p.task for p in latest.values() if not p.retired and rollouts.can_score(p.task)]
    journal.results.declare({t.identity: (t.version, rollouts.conditions(t)) for t in tasks})
    rollouts.declared |= {rollouts.agent_key(task): task for task in tasks}
    rollouts.declared_to = max(placed, default=rollouts.declared_to)


async def recheck(
    rollouts: Rollouts, find: FindTask, *, every: int = 0, new_work: bool = False
) -> bool:
    """Whether an agent has moved. If so, none of its earlier results is used again.

    It runs something only for `new_work`, after a pause or a hand edit, or if tasks have come and
    `every` entries were sealed since the last check. One that was cut short goes on, to the same
    end.
    """
    journal = rollouts.journal
    rollouts.reuse.refresh()
    declare(rollouts)
    number = journal.count("recheck") - 1
    begun = journal.last("recheck", Recheck)
    if not (begun and begun.sample and journal.get("rechecked", str(number), Rechecked) is None):
        head, placed = journal.head(), journal.count("task")
        entry = head.entry
        news = not begun or (placed != begun.placed and entry - begun.entry >= every)
        edited = begun and head.kind == "edit" and entry != begun.entry
        if not (new_work or news or edited or _paused(journal, entry)):
            return False
        sample = tuple((j.skill.digest, j.task.identity) for j in _sample(rollouts, find, entry))
        number, begun = number + 1, Recheck(entry=entry, placed=placed, sample=sample)
        journal.append("recheck", str(number), begun)
    return bool(begun.sample) and await _finish(rollouts, number, begun, find)


async def recheck_cache(rollouts: Rollouts, jobs: Sequence[Job]) -> None:
    """Recheck results that are kept with no run, before new ones are compared with them."""
    journal, stored = rollouts.journal, [job for job in jobs if rollouts.stored(job)]
    if not (stored and rollouts.missing(jobs)):
        return
    number = journal.count("recheck")
    seeded("recheck", number).shuffle(stored)
    for skill in {job.skill.digest: job.skill for job in stored}.values():
        journal.append("skill", skill.digest, skill)
    sample = tuple((job.skill.digest, job.task.identity) for job in stored[:MAX_RESULTS])
    journal.append("recheck", str(number), begun := Recheck(entry=0, placed=0, sample=sample))
    await _finish(rollouts, number, begun, {job.task.identity: job.task for job in stored}.get)


def _paused(journal: Journal, entry: int) -> bool:
    """Whether the run has been idle for long. Format 1 kept no times, and never counts."""
    latest = journal.last("execution", Execution), journal.need("entry", str(entry), Entry)
    times = [record.time for record in latest if record and record.time]
    return bool(times) and time.time() - max(times) > PAUSE_SECONDS


def _sample(rollouts: Rollouts, find: FindTask, entry: int) -> Iterator[Job]:
    """Stored results of each agent, chosen without a look at their scores."""
    journal = rollouts.journal
    first, *later = journal.lineage()
    recent = [*reversed(later[-RECENT_ENTRIES:]), first]
    found = defaultdict[str, set[str]](set)  # by agent
    # A better agent may not show under a skill that already passes, but does under the first.
    for key, most in [(first, FIRST_SKILLS_SHARE), *dict.fromkeys(recent, MAX_RESULTS).items()]:
        skill, ran = journal.skill(key), [*filter(None, map(find, journal.results.run_under(key)))]
        seeded("recheck", entry).shuffle(ran)
        for task in filter(rollouts.can_score, ran):
            refs, job = found[rollouts.agent_key(task)], Job(skill, task)
            if len(refs) < most and (outcome := rollouts.stored(job)) and outcome.ref not in refs:
                refs.add(outcome.ref)
                yield job


async def _finish(rollouts: Rollouts, number: int, begun: Recheck, find: FindTask) -> bool:
    journal, emit = rollouts.journal, rollouts.budget.emit
    by_agent = defaultdict(list)
    for skill, identity in begun.sample:
        if task := find(identity):
            by_agent[rollouts.agent_key(task)].append(Job(journal.skill(skill), task))
    emit(Phase("Running a few stored results again, to see that the agent is the same"))
    last = journal.last("rechecked", Rechecked)
    noise, changed = dict(last.noise if last else {}), []
    for agent, jobs in by_agent.items():
        measured = Noise.model_validate(noise.pop(agent, {}))
        if notice := await _rerun(rollouts, jobs, FIRST_REPLICATE + 2 * number, measured):
            changed.append((jobs[0].task, notice))
        else:
            noise[agent] = measured.model_dump()
    with journal.transaction():
        journal.append("rechecked", str(number), Rechecked(noise=noise))
        for task, _ in changed:
            epoch = Epoch(entry=begun.entry, time=time.time())
            rollouts.reuse.open_epoch(task, epoch, FIRST_REPLICATE + 2 * number)
    for _, notice in changed:
        emit(Notice(notice))
    return bool(changed)


async def _rerun(rollouts: Rollouts, jobs: list[Job], replicate: int, noise: Noise) -> str:
    """Return a notice if the agent has changed. Otherwise add these re-runs to `noise`."""

    async def run(some: list[Job], number: int) -> list[float]:
        outcomes = await rollouts.run([replace(job, replicate=number) for job in some])
        return [outcome.value for outcome in outcomes]

    jobs = [job for job in jobs if rollouts.stored(job)]  # a task may have been corrected since
    enough = 1 if noise.reruns >= PROOF else MIN_CHANGES
    runs, stored, fresh = defaultdict[str, list[float]](list), list[float](), list[float]()
    for start in range(0, len(jobs), WAVE):
        wave = jobs[start : start + WAVE]
        stored += await run(wave, 0)
        fresh += await run(wave, replicate)
        for job, old, new in zip(wave, stored[start:], fresh[start:], strict=True):
            runs[job.task.identity].append(change_between(old, new))
        found = Comparison(runs)
        if not (differing := sum(map(any, runs.values()))):
            break
        # Only two new runs can tell noise from a change.
        if not noise.reruns_differing:
            twice = zip(fresh[start:], await run(wave, replicate + 1), strict=True)
            noise.reruns_differing += sum(bool(change_between(*pair)) for pair in twice)
        is_proved = max(found.odds_of_loss, found.swapped.odds_of_loss) >= ODDS
        if is_proved or (not noise.reruns_differing and differing >= enough):
            return (
                f"The agent or its model has changed: of {counted(len(runs), 'task')} that ran "
                f"again, {differing} differ, and their score went from {percent(fmean(stored))} "
                f"to {percent(fmean(fresh))}. Its earlier results are no longer used, and all is "
                "measured afresh."
            )
        if noise.reruns_differing and start and abs(found.net) <= MIN_SHIFT * len(runs):
            break
    noise.reruns += len(fresh)
    return ""
