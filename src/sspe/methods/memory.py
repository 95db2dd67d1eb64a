"""Capability memory: which capabilities exist, what is known of them, and their banks."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from sspe.core.data import Bank, Episode, Task
from sspe.core.entries import Attempt, Capsule
from sspe.core.likeness import vocabulary
from sspe.methods.operators import Archivist, Diagnoses, Filed, Filing, samples
from sspe.methods.state import UNFILED, Capability, Remembered
from sspe.methods.step import Step
from sspe.runtime.budget import together

CONFIRMING_TASKS = 4
MAX_IN_A_PROMPT = 24  # capsules; prompts must not grow with the history
RESERVE_AT_ONCE, RESERVE_AT_FIRST = 48, 256  # in one call; the newest, for a new capability
MAX_MEMBERS = 96  # stream tasks that a discovered capability remembers
Remember = Callable[[Capsule, Sequence[Episode], Diagnoses], Awaitable[tuple[Capsule, Capsule]]]


class Memory:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.state = state = Remembered.model_validate(step.state)
        self.catalog = step.catalog
        self.capabilities = state.capabilities
        self.merged: dict[str, str] = {}

    def bank(self, handle: str) -> Bank:
        if not self.catalog.discover:
            return self.catalog.bank(handle)
        if handle == UNFILED:
            return Bank(handle, tuple(self._unfiled()[-2 * self.step.settings.bank_size :]))
        return Bank(handle, tuple(self.catalog.active(self.capabilities[handle].bank)))

    def stream(self, handle: str) -> Sequence[str]:
        """The identities of a capability's stream tasks, oldest first."""
        if not self.catalog.discover:
            return self.catalog.stream_of(handle)
        return self.capabilities[handle].members if handle in self.capabilities else ()

    def confirmed(self, handle: str) -> bool:
        """Whether the capability has tasks to audit it on."""
        banked = len(self.bank(handle).tasks)
        if not self.step.settings.needs_banks:
            return bool(banked or self.stream(handle))
        return banked >= (CONFIRMING_TASKS if self.catalog.discover else 1)

    def others(self, current: Sequence[str], *, unreached: bool) -> list[str]:
        """Handles of the other capabilities, longest unaudited first."""
        age = {h: c.audited for h, c in self.capabilities.items() if self.confirmed(h)}
        if unreached:
            handles = [UNFILED] if self.catalog.discover else self.catalog.handles.values()
            waiting = (h for h in handles if h not in self.capabilities and self._has_tasks(h))
            age |= {h: self.state.audited_unreached.get(h, -1) for h in waiting}
        return sorted((handle for handle in age if handle not in current), key=age.__getitem__)

    def capsules(self, handles: Sequence[str], about: str) -> list[Capsule]:
        """At most a prompt's worth: mostly those closest in wording, then the first given."""
        known = [
            self.capabilities[h].capsule for h in dict.fromkeys(handles) if h in self.capabilities
        ]
        if len(known) <= MAX_IN_A_PROMPT:
            return known
        words = vocabulary(about)
        closest = sorted(known, key=lambda c: -len(words & vocabulary(c.model_dump_json())))
        chosen = {c.capability: c for c in [*closest[: MAX_IN_A_PROMPT * 2 // 3], *known]}
        return list(chosen.values())[:MAX_IN_A_PROMPT]

    async def file(self, archivist: Archivist) -> Filed:
        """Relate the batch to capabilities: by its boundary, or else by asking the model."""
        tasks = [episode.task for episode in self.step.episodes]
        if self.catalog.discover:
            filed = await self._discover(tasks, archivist)
        else:
            filed = {task.identity: self.catalog.handle_of(task) for task in tasks}
        if not self.step.settings.needs_banks:  # a task that fits nowhere is still learnt
            filed = {task.identity: filed.get(task.identity, UNFILED) for task in tasks}
        for task, handle in filed.items():
            blank = Capability(capsule=Capsule(capability=handle, tasks=""))
            capability = self.capabilities.setdefault(handle, blank)
            if self.catalog.discover:
                capability.members = [*dict.fromkeys([*capability.members, task])][-MAX_MEMBERS:]
        return filed

    async def consolidate(
        self, remember: Remember, filed: Filed, diagnoses: Diagnoses
    ) -> tuple[tuple[Capsule, ...], tuple[Capsule, ...]]:
        """For each capability of the batch: a micro-capsule, and its capsule's next version."""

        async def update(handle: str) -> tuple[Capsule, Capsule]:
            capability = self.capabilities[handle]
            episodes = [e for e in self.step.episodes if filed.get(e.task.identity) == handle]
            micro, capability.capsule = await remember(capability.capsule, episodes, diagnoses)
            return micro, capability.capsule

        results = await together(*map(update, dict.fromkeys(filed.values())))
        return tuple(micro for micro, _ in results), tuple(capsule for _, capsule in results)

    def sealed(self, attempts: Sequence[Attempt]) -> dict[str, Any]:
        """The state after these attempts, whose audits date the banks."""
        for audit in (audit for attempt in attempts for audit in attempt.audits):
            if capability := self.capabilities.get(audit.bank):
                capability.audited = self.step.index
            else:
                self.state.audited_unreached[audit.bank] = self.step.index
        return self.state.model_dump(exclude_defaults=True)

    def _has_tasks(self, handle: str) -> bool:
        streams = not self.step.settings.needs_banks and self.stream(handle)
        return bool(streams or self.bank(handle).tasks)

    async def _discover(self, tasks: list[Task], archivist: Archivist) -> Filed:
        filing = await archivist.sort(tasks, self._known(tasks), may_open=True)
        for keep, duplicate in filing.same:
            self._merge(self.resolve(keep), self.resolve(duplicate))
        filed = {
            tasks[index].identity: handle for index, handle in self._accept(filing, tasks).items()
        }
        for handle in self.capabilities.keys() & set(map(self.resolve, filing.widened)):
            self.capabilities[handle].scanned = 0
        await self._fill_banks(list(dict.fromkeys(filed.values())), archivist)
        return filed

    def _known(self, tasks: Sequence[Task], first: Sequence[str] = ()) -> list[Capsule]:
        about = " ".join(task.text[:500] for task in tasks)
        handles = [handle for handle in self.capabilities if handle != UNFILED]
        crowded = len(handles) > MAX_IN_A_PROMPT
        return self.capsules([*first, *reversed(handles)] if crowded else handles, about)

    def _accept(self, filing: Filing, tasks: Sequence[Task]) -> dict[int, str]:
        """The valid part of a filing. A task with an invented handle, or none, stays unfiled."""
        choices = {i: name for i, name in sorted(filing.choices.items()) if 0 <= i < len(tasks)}
        handles = {name: self.resolve(name) for name in choices.values() if name not in filing.new}
        newest = max(0, len(self.catalog.bank_order) - RESERVE_AT_FIRST)
        for name, description in filing.new.items():
            if members := [tasks[index] for index, chosen in choices.items() if chosen == name]:
                self.state.opened += 1
                handles[name] = handle = f"C{self.state.opened}"
                capsule = Capsule(capability=handle, tasks=description, samples=samples(members))
                self.capabilities[handle] = Capability(capsule=capsule, scanned=newest)
        return {
            i: handles[name] for i, name in choices.items() if handles[name] in self.capabilities
        }

    def resolve(self, handle: str) -> str:
        while handle in self.merged:
            handle = self.merged[handle]
        return handle

    def _merge(self, keep: str, duplicate: str) -> None:
        """Give the duplicate's tasks to the kept capability. Sealed capsules stay as they are."""
        if keep == duplicate or not {keep, duplicate} <= self.capabilities.keys():
            return
        kept, gone = self.capabilities[keep], self.capabilities.pop(duplicate)
        kept.bank += gone.bank
        kept.members += gone.members
        kept.scanned = min(kept.scanned, gone.scanned)
        self.merged[duplicate] = keep

    def _unfiled(self) -> list[Task]:
        banked = {task for capability in self.capabilities.values() for task in capability.bank}
        return [task for task in self.catalog.reserve() if task.identity not in banked]

    async def _fill_banks(self, current: list[str], archivist: Archivist) -> None:
        size, position = self.step.settings.bank_size, self.catalog.bank_order

        def is_wanting(handle: str) -> bool:
            scanned = self.capabilities[handle].scanned
            has_room = len(self.bank(handle).tasks) < size
            return has_room and any(position[t.identity] >= scanned for t in self._unfiled())

        while wanting := [self.capabilities[handle] for handle in filter(is_wanting, current)]:
            start = min(capability.scanned for capability in wanting)
            unread = [task for task in self._unfiled() if position[task.identity] >= start]
            offered = unread[:RESERVE_AT_ONCE]
            filing = await archivist.sort(offered, self._known(offered, current), may_open=False)
            for index, handle in self._accept(Filing(filing.choices), offered).items():
                if len(self.bank(handle).tasks) < size:
                    self.capabilities[handle].bank.append(offered[index].identity)
            for capability in wanting:
                capability.scanned = max(capability.scanned, position[offered[-1].identity] + 1)
