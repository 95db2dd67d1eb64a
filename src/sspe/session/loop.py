"""Take steps, and measure the result. `evolve` and the live loop share this."""

from dataclasses import replace

from sspe.core.data import Episode, counted, digest
from sspe.core.entries import Entry, Mark, Measurement, Pair, Seen
from sspe.core.errors import InputError
from sspe.core.events import Phase, StepFinished
from sspe.core.protocols import Model, Reply, Request
from sspe.core.refusals import oversize
from sspe.core.skill import MAIN
from sspe.methods.step import Method, Step, Update
from sspe.runtime.calls import Calls
from sspe.runtime.rollouts import Job
from sspe.session.engine import Engine
from sspe.session.narration import step_event, why_nothing_committed
from sspe.session.results import Evolution, before_and_after, spending
from sspe.session.setup import with_writer
from sspe.store.folder import Run
from sspe.store.journal import Batch


class NoModel:
    name = "no evolution model"

    async def complete(self, request: Request) -> Reply:
        raise InputError("This method sets `needs_model = False`, and yet it calls the model.")


def writing_model(engine: Engine, method: Method | None) -> Model:
    """A method that needs no model must not make the user give one, or pay for its check."""
    return engine.evolution_model() if getattr(method, "needs_model", True) else NoModel()


def make_step(
    run: Run,
    engine: Engine,
    episodes: list[Episode],
    planned: int = 0,
    method: Method | None = None,
) -> Step:
    snapshot = run.journal.snapshot()
    return Step(
        skill=run.journal.skill(snapshot.skill),
        episodes=episodes,
        state=snapshot.state,
        index=snapshot.steps,
        planned=planned,
        settings=with_writer(engine.settings),
        catalog=run.catalog,
        rollouts=engine.rollouts,
        calls=Calls(writing_model(engine, method), engine.budget, snapshot.entry + 1),
        policy=snapshot.policy,
        may_compact=snapshot.kind != "compact",
    )


async def take_step(run: Run, engine: Engine, method: Method, planned: int) -> StepFinished:
    """Run the next batch, let the method update the skill, and seal the result."""
    step = make_step(run, engine, [], planned, method)
    engine.emit(Phase(f"Batch {step.index + 1} of {planned}"))
    tasks = step.catalog.active(run.journal.need("batch", str(step.index), Batch).tasks)
    step = replace(step, episodes=await engine.rollouts.episodes(step.skill, tasks))
    update = await method.step(step) if tasks else Update(step.skill, step.state)
    if update.skill != step.skill and oversize(
        step.skill, update.skill, step.settings.max_skill_tokens
    ):
        reason = "the candidate could not fit under --max-skill-tokens"
        update = replace(
            update, skill=step.skill, findings=update.findings.model_copy(update={"reason": reason})
        )
    return seal_update(run, engine, step, update)


def seal_update(run: Run, engine: Engine, step: Step, update: Update) -> StepFinished:
    batch = [
        Seen(task=e.task.identity, mark=Mark.of(e.outcome), skill=e.skill) for e in step.episodes
    ]
    entry: Entry = run.seal(
        "compact" if update.compacted else "step",
        update.skill,
        update.findings,
        update.state,
        batch=[] if update.compacted else batch,
        calls=sorted(step.calls.keys),
        degraded=sorted(step.calls.degraded),
    )
    event = step_event(entry, run.journal, step.catalog)
    engine.emit(event)
    return event


async def measure(run: Run, engine: Engine) -> Measurement | None:
    """Score the first skill and the current one on the held-out tasks. No decision reads this."""
    catalog = run.catalog
    tasks = catalog.with_role("stream" if catalog.in_sample else "held_out")
    tasks = list(filter(engine.can_score, tasks))
    if not tasks:
        return None
    kind = "in-sample" if catalog.in_sample else "held-out"
    engine.emit(Phase(f"Scoring {counted(len(tasks), f'{kind} task')} before and after"))
    skills = run.skill, run.journal.skill(run.entry(0).skill)
    marks = list(
        map(Mark.of, await engine.rollouts.run([Job(s, task) for s in skills for task in tasks]))
    )
    pairs = (
        Pair(task=task.identity, parent=before, candidate=after)
        for task, after, before in zip(tasks, marks, marks[len(tasks) :], strict=False)
    )
    measurement = Measurement(
        entry=run.journal.snapshot().entry, pairs=tuple(pairs), in_sample=catalog.in_sample
    )
    run.journal.append("held_out", digest(measurement.entry, [m.ref for m in marks]), measurement)
    return measurement


def summarise(
    run: Run, engine: Engine, measurement: Measurement | None, *, finished: bool
) -> Evolution:
    snapshot = run.journal.snapshot()
    scores = {}
    if measurement:
        scores["in_sample" if measurement.in_sample else "held_out"] = before_and_after(
            measurement, run.catalog
        )
    barren = finished and not snapshot.commits
    return Evolution.model_validate(
        {
            "run": str(run.folder),
            "skill_path": str(run.folder / MAIN),
            "skill": run.skill.text,
            "steps": snapshot.steps,
            "commits": snapshot.commits,
            "projections": snapshot.projections,
            "advice": why_nothing_committed(run.journal.entries(), with_writer(engine.settings))
            if barren
            else "",
            **scores,
            **spending(engine.budget.spend),
        }
    )
