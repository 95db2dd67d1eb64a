"""`sspe compact`: a shorter skill, committed only if no bank loses."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sspe.core.events import Listener, Phase, StepFinished
from sspe.methods import SSPE_METHODS, algorithm
from sspe.session.engine import Engine
from sspe.session.loop import make_step, seal_update
from sspe.session.setup import open_or_begin, settings_for
from sspe.store.folder import Run


async def compact(folder: Path, options: Mapping[str, Any], emit: Listener) -> StepFinished:
    with Run(folder, emit) as run, run.locked():
        settings = settings_for(options, run.setup)
        engine = Engine(settings, emit)
        engine.prepare(run.catalog.active(list(run.catalog.placements)))
        engine.evolution_model()
        open_or_begin(run, settings, None)
        async with engine.running(run.journal):
            emit(Phase("Shortening the skill"))
            step = make_step(run, engine, [])
            if settings.method in SSPE_METHODS:
                return seal_update(run, engine, step, await algorithm.compact(step))
            # Another method's state is its own, and stays as it is.
            update = await algorithm.compact(replace(step, state={}))
            return seal_update(run, engine, step, replace(update, state=step.state))
