"""What becomes of a task that the run already has, when something newer is said of it."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import starmap
from pathlib import Path, PurePath

from sspe.core.catalog import Placement
from sspe.core.data import Task
from sspe.core.observation import REPORTED, Observation, lesson, revised, superseded
from sspe.core.text import counted
from sspe.session.engine import Engine
from sspe.session.intake.planner import Planner
from sspe.store.folder import Run
from sspe.store.records import Setup


class Reviser:
    """For one intake. It gives the new placements, and stores nothing."""

    def __init__(self, run: Run, engine: Engine, planner: Planner) -> None:
        self.run, self.engine, self.planner = run, engine, planner
        self._remembered = cache(run.remembered)

    def source_of_file(self, task: Task) -> str:
        """The path from the run's folder, for a task that was read just now."""
        return task.source and self._remembered(task.source)

    def reread(self, given: Mapping[str, Task]) -> list[Placement]:
        """The known tasks that their files now give differently."""
        known, notify = self.run.catalog.placements, self.engine.notify
        pairs = [(known[key], task) for key, task in given.items() if key in known]
        if moved := [task for old, task in pairs if task.group != old.task.group]:
            notify(
                f"The group has changed for {counted(len(moved), 'task')}, the first at "
                f"{moved[0].where}. A task keeps the group that it joined with: to regroup, use "
                "a new --run."
            )
        changed = list(filter(None, starmap(self._reread, pairs)))
        tasks = [placement.task for placement in changed]
        if reshown := [t for t in tasks if t.input_key != known[t.identity].task.input_key]:
            notify(
                f"The agent is now shown {counted(len(reshown), 'task')} differently, from "
                f"{reshown[0].where} on. Each keeps its role, and is measured again."
            )
        if corrected := [t for t in tasks if t.input_key == known[t.identity].task.input_key]:
            notify(f"Corrected {counted(len(corrected), 'task')}, from {corrected[0].where} on.")
        return changed

    def _reread(self, old: Placement, task: Task) -> Placement | None:
        """Return a task's new placement, unless its file has said the same before."""
        source, now = self.source_of_file(task), time.time()
        if old.task.pinned and source != self.source_of(old):
            task = revised(task, pinned=True)  # only the file that pinned it unpins it
        if not (old.retired or self._differs(old.task, task)):
            return None
        if not _is_news(old.task, task) and old.withdrawn:
            return None
        if old.overruled.get(source) == lesson(task) and task.pinned <= old.task.pinned:
            return None
        if source != self.source_of(old) and (task.time or now) < (old.task.time or 0):
            return None
        task = revised(task, group=old.task.group)
        return self._replaced(old, task, Observation(task=task, time=now, source=source))

    def mended(self, duplicates: list[tuple[Placement, Placement]]) -> list[Placement]:
        """Make one task of each pair, with the first's identity and role and the copy's text."""
        if not duplicates:
            return []
        last_entry = self.run.entry(self.run.journal.head().entry).time or 0
        placements, released = [], 0
        for first, copy in duplicates:
            role = first.role
            if role == "held_out" and copy.role != "held_out" and last_entry >= (copy.time or 0):
                role, released = "stream", released + 1
            withdrawn = first.withdrawn or copy.withdrawn
            kept = {"task": copy.task.known_by(first.task.identity), "role": role}
            kept_too = {"retired": copy.retired or withdrawn, "withdrawn": withdrawn}
            placements += [
                copy.model_copy(
                    update=kept | kept_too | {"pool": first.pool, "again": first.again}
                ),
                copy.model_copy(update={"role": role, "retired": True, "withdrawn": False}),
            ]
        self.engine.notify(
            f"An earlier release had put {counted(len(duplicates), 'task')} into this run twice. "
            "Each counts once again, in its first role."
        )
        if released:
            self.engine.notify(
                f"No longer held out: {counted(released, 'task')} whose copy was taught. "
                "Earlier held-out figures may be too high."
            )
        return placements

    def reported(self, old: Placement, seen: Observation) -> Placement | None:
        if seen.time is None:  # format 1 counted an input once
            return None
        task = superseded(old.task, seen.task)
        pins = task.pinned and not old.task.pinned
        if lesson(task) == lesson(old.task) and task.version == old.task.version and not pins:
            return None
        new_answer = _answer(task) != _answer(old.task)
        if old.withdrawn and not (new_answer or pins):
            return None
        # A report that changed nothing is read again by each later command.
        if new_answer and old.source != REPORTED and seen.time < (old.time or 0):
            return None
        return self._replaced(old, task, seen)

    def gone(self, given: Mapping[str, Task], *, reread: bool) -> list[Placement]:
        """Retire the tasks that a file no longer gives, unless they are half of a group or more."""
        placements = self.run.catalog.placements
        if placements.keys() <= given.keys():
            return []
        examples = {task.source: task for task in given.values() if task.source}
        files = {self.source_of_file(task): name for name, task in examples.items()}
        by_source: dict[tuple[str, str], list[Placement]] = defaultdict(list)
        for placement in placements.values():
            if not placement.retired and (source := self.source_of(placement)) in files:
                by_source[files[source], placement.pool].append(placement)
        retired: list[Placement] = []
        counts: Counter[tuple[str, bool]] = Counter()
        for (name, _), members in by_source.items():
            gone = [p for p in members if p.task.identity not in given]
            retire = reread or 2 * len(gone) < len(members)
            counts[name, retire] += len(gone)
            retired += [p.model_copy(update={"retired": True}) for p in gone if retire]
        for (name, retire), count in (+counts).items():
            self.engine.notify(
                f"Retired {counted(count, 'task')} that {name} no longer gives."
                if retire
                else f"{name} no longer gives {counted(count, 'earlier task')}: half of a group or "
                "more, so the run goes on protecting those. To drop them, use sspe retire."
            )
        return retired

    def source_of(self, placement: Placement) -> str:
        if placement.source is not None:
            return placement.source
        # Format 1 has only the path as it was typed, from a working folder that is unknown now.
        typed = PurePath(placement.task.source)
        tail = [part for part in typed.parts if part != ".."]
        for path, remembered in self._earlier_files.items():
            if tail and list(path.parts[-len(tail) :]) == tail:
                return remembered
        return self.run.remembered(typed) if typed.is_absolute() else REPORTED

    @cached_property
    def _earlier_files(self) -> dict[Path, str]:
        setups = [setup for _, setup in self.run.journal.read("setup", Setup)]
        return {self.run.recalled(file): file for setup in setups for file in setup.task_files}

    def _differs(self, old: Task, new: Task) -> bool:
        """Whether two versions of a task differ. Most print alike, which spares hashing them."""
        if (old.pinned, old.input_key) != (new.pinned, new.input_key):
            return True
        was, now = (repr((t.expected, t.expectations, t.scorer, t.metadata)) for t in (old, new))
        if was == now and old.files == new.files and old.recorded == new.recorded:
            return False
        new = self.run.journal.redacted(new)
        if old.recorded and new.recorded and not old.recorded.feedback:  # as format 1 stored logs
            same_run = new.recorded.model_copy(update={"feedback": ()}) == old.recorded
            if same_run and self.engine.settings.scorer:
                new = revised(new, recorded=old.recorded)
        return old.files != new.files or old.version != new.version or lesson(old) != lesson(new)

    def _replaced(self, old: Placement, task: Task, seen: Observation) -> Placement | None:
        role = "stream" if task.pinned and old.role == "held_out" else old.role
        usable = role == "stream" or self.engine.can_score(task)
        if not usable and (old.retired or seen.source != REPORTED):
            return None
        settings, news = self.engine.settings, _is_news(old.task, task)
        overruled = {name: said for name, said in old.overruled.items() if name != seen.source}
        if (source := self.source_of(old)) not in (seen.source, REPORTED):
            overruled[source] = lesson(old.task)
        taught = news and old.role == "stream" and (task.recorded or settings.reruns_corrected)
        again = (
            taught and self.planner.finished_passes(task.identity) >= settings.epochs + old.again
        )
        return Placement(
            task=task,
            role=role,
            pool=old.pool,
            retired=not usable,
            time=seen.time if news else old.time,
            source=seen.source,
            overruled=overruled,
            inbox=old.inbox,
            again=old.again + bool(again),
        )


def _is_news(old: Task, new: Task) -> bool:
    """Whether there is something to learn. An answer that a reader only words anew is not."""
    pins = new.pinned and not old.pinned
    return pins or (new.input_key == old.input_key and lesson(new) != lesson(old))


def _answer(task: Task) -> object:
    return task.expected, task.expectations, task.standard
