"""Capability memory: which capabilities exist, what is known of them, and their banks."""

import re
from collections.abc import Sequence

from sspe.core.data import Bank, Task
from sspe.core.entries import Attempt, Capsule
from sspe.methods.gates import Check
from sspe.methods.state import Capability, State
from sspe.methods.step import Step
from sspe.methods.writer import Diagnoses, Filed, Filing, Writer, samples
from sspe.runtime.budget import together

CONFIRMING_TASKS = 4
MOST_IN_A_PROMPT = 24  # capsules; prompts must not grow with the history
RESERVE_AT_ONCE = 48
OPEN_FAILURES, MOST_GUARDS = 12, 32  # for each capability
UNFILED = "C0"  # the part of the reserve that belongs to no capability yet


class Memory:
    def __init__(self, step: Step, state: State) -> None:
        self.step = step
        self.state = state
        self.catalog = step.catalog
        self.capabilities = state.capabilities
        self.merged: dict[str, str] = {}

    def bank(self, handle: str) -> Bank:
        if not self.catalog.discover:
            return self.catalog.bank(handle)
        if handle == UNFILED:
            return Bank(handle, tuple(self._unfiled()[: 2 * self.step.settings.bank_size]))
        return Bank(handle, tuple(self.catalog.active(self.capabilities[handle].bank)))

    def confirmed(self, handle: str) -> bool:
        return len(self.bank(handle).tasks) >= (CONFIRMING_TASKS if self.catalog.discover else 1)

    def history(self, current: Sequence[str], *, unreached: bool) -> list[str]:
        """Handles of the other banks, longest unaudited first."""
        age = {h: c.audited for h, c in self.capabilities.items() if self.confirmed(h)}
        if unreached:
            handles = [UNFILED] if self.catalog.discover else self.catalog.handles.values()
            waiting = (h for h in handles if h not in self.capabilities and self.bank(h).tasks)
            age |= {h: self.state.audited_unreached.get(h, -1) for h in waiting}
        return sorted((handle for handle in age if handle not in current), key=age.__getitem__)

    def capsules(self, handles: Sequence[str], about: str) -> list[Capsule]:
        """At most a prompt's worth: mostly those closest in wording, then the first given."""
        known = [self.capabilities[h].capsule for h in handles if h in self.capabilities]
        if len(known) <= MOST_IN_A_PROMPT:
            return known
        words = _words(about)
        closest = sorted(known, key=lambda c: -len(words & _words(c.model_dump_json())))
        chosen = {c.capability: c for c in [*closest[: MOST_IN_A_PROMPT * 2 // 3], *known]}
        return list(chosen.values())[:MOST_IN_A_PROMPT]

    def protecting(self, handles: Sequence[str]) -> list[Check]:
        """The historical banks of these capabilities, each followed by its guards."""
        return [c for h in handles for c in (Check("historical", self.bank(h)), *self.guards([h]))]

    def guards(self, handles: Sequence[str]) -> list[Check]:
        held = ((h, self.capabilities[h].guards) for h in handles if h in self.capabilities)
        banks = (Bank(handle, tuple(self.catalog.active(guards))) for handle, guards in held)
        return [Check("guard", bank) for bank in banks if bank.tasks]

    def open_failures(self, current: Sequence[str]) -> list[Check]:
        batch = {episode.task.identity for episode in self.step.episodes}
        checks = []
        for handle in current:
            tasks = self.catalog.active(self.capabilities[handle].failures)
            checks += [
                Check("unseen", Bank(handle, tuple(t for t in tasks if t.identity not in batch))),
                Check("seen", Bank(handle, tuple(t for t in tasks if t.identity in batch))),
            ]
        return [check for check in checks if check.bank.tasks]

    async def file(self, writer: Writer) -> Filed:
        """Relate the batch to capabilities: by its boundary, or else by asking the model."""
        tasks = [episode.task for episode in self.step.episodes]
        if self.catalog.discover:
            filed = await self._discover(tasks, writer)
        else:
            filed = {task.identity: self.catalog.handle_of(task) for task in tasks}
            for handle in filed.values():
                blank = Capability(capsule=Capsule(capability=handle, tasks=""))
                self.capabilities.setdefault(handle, blank)
        for episode in self.step.episodes:
            task = episode.task
            is_evidence = not episode.passed and not self.catalog.in_sample and self._can_run(task)
            if is_evidence and (capability := self.capabilities.get(filed.get(task.identity, ""))):
                capability.failures = _latest([*capability.failures, task.identity], OPEN_FAILURES)
        return filed

    async def consolidate(
        self, writer: Writer, filed: Filed, diagnoses: Diagnoses
    ) -> tuple[list[Capsule], list[Capsule]]:
        """For each capability of the batch: a micro-capsule, and its capsule's next version."""
        results = await together(
            *(
                writer.remember(
                    self.capabilities[handle].capsule,
                    [e for e in self.step.episodes if filed.get(e.task.identity) == handle],
                    diagnoses,
                )
                for handle in dict.fromkeys(filed.values())
            )
        )
        for _, capsule in results:
            self.capabilities[capsule.capability].capsule = capsule
        return [micro for micro, _ in results], [capsule for _, capsule in results]

    def note_audits(self, attempts: Sequence[Attempt]) -> None:
        """Date the banks, close failures that are solved, and keep a commit's fixes as guards."""
        for attempt in attempts:
            for audit in attempt.audits:
                capability = self.capabilities.get(audit.bank)
                if capability is None:
                    self.state.audited_unreached[audit.bank] = self.step.index
                elif audit.role in ("current", "historical"):
                    capability.audited = self.step.index
                elif audit.role != "guard":
                    fixed = [pair.task for pair in audit.fixed] if attempt.verdict.admitted else []
                    solved = {*fixed, *(pair.task for pair in audit.pairs if pair.parent.hard)}
                    capability.failures = [t for t in capability.failures if t not in solved]
                    capability.guards = _latest([*capability.guards, *fixed], MOST_GUARDS)

    def _can_run(self, task: Task) -> bool:
        return task.recorded is None or self.step.rollouts.can_score(task)

    async def _discover(self, tasks: list[Task], writer: Writer) -> Filed:
        filing = await writer.sort(tasks, self._known(tasks), may_open=True)
        for keep, duplicate in filing.same:
            self._merge(self._resolve(keep), self._resolve(duplicate))
        filed = {
            tasks[index].identity: handle for index, handle in self._accept(filing, tasks).items()
        }
        for handle in self.capabilities.keys() & set(map(self._resolve, filing.widened)):
            self.capabilities[handle].scanned = 0
        await self._fill_banks(list(dict.fromkeys(filed.values())), writer)
        return filed

    def _known(self, tasks: Sequence[Task], first: Sequence[str] = ()) -> list[Capsule]:
        about = " ".join(task.text[:500] for task in tasks)
        if len(self.capabilities) <= MOST_IN_A_PROMPT:
            return self.capsules(list(self.capabilities), about)
        return self.capsules(list(dict.fromkeys([*first, *reversed(self.capabilities)])), about)

    def _accept(self, filing: Filing, tasks: Sequence[Task]) -> dict[int, str]:
        """The valid part of a filing. A task with an invented handle, or none, stays unfiled."""
        choices = {i: name for i, name in sorted(filing.choices.items()) if 0 <= i < len(tasks)}
        handles = {name: self._resolve(name) for name in choices.values() if name not in filing.new}
        for name, description in filing.new.items():
            if members := [tasks[index] for index, chosen in choices.items() if chosen == name]:
                self.state.opened += 1
                handles[name] = handle = f"C{self.state.opened}"
                capsule = Capsule(capability=handle, tasks=description, samples=samples(members))
                self.capabilities[handle] = Capability(capsule=capsule)
        return {
            i: handles[name] for i, name in choices.items() if handles[name] in self.capabilities
        }

    def _resolve(self, handle: str) -> str:
        while handle in self.merged:
            handle = self.merged[handle]
        return handle

    def _merge(self, keep: str, duplicate: str) -> None:
        """Sealed capsules stay as they are. The kept capability takes over all the tasks."""
        if keep == duplicate or not {keep, duplicate} <= self.capabilities.keys():
            return
        kept, gone = self.capabilities[keep], self.capabilities.pop(duplicate)
        kept.bank += gone.bank
        kept.guards = _latest(kept.guards + gone.guards, MOST_GUARDS)
        kept.failures = _latest(kept.failures + gone.failures, OPEN_FAILURES)
        kept.scanned = min(kept.scanned, gone.scanned)
        self.merged[duplicate] = keep

    def _unfiled(self) -> list[Task]:
        banked = {task for capability in self.capabilities.values() for task in capability.bank}
        return [task for task in self.catalog.reserve() if task.identity not in banked]

    async def _fill_banks(self, current: list[str], writer: Writer) -> None:
        size = self.step.settings.bank_size
        position = self.catalog.bank_order
        while wanting := [
            capability
            for handle in current
            if len((capability := self.capabilities[handle]).bank) < size
            and any(position[task.identity] >= capability.scanned for task in self._unfiled())
        ]:
            start = min(capability.scanned for capability in wanting)
            offered = [t for t in self._unfiled() if position[t.identity] >= start][
                :RESERVE_AT_ONCE
            ]
            filing = await writer.sort(offered, self._known(offered, current), may_open=False)
            for index, handle in self._accept(Filing(filing.choices), offered).items():
                if len(bank := self.capabilities[handle].bank) < size:
                    bank.append(offered[index].identity)
            for capability in wanting:
                capability.scanned = max(capability.scanned, position[offered[-1].identity] + 1)


def _latest(identities: list[str], most: int) -> list[str]:
    return list(dict.fromkeys(identities))[-most:]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold()))
