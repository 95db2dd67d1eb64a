"""Discovery with a small model, which cannot tell that a task is of a new kind but can pick one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from sspe.core.data import Episode, Task
from sspe.core.entries import Capsule
from sspe.core.text import headline
from sspe.methods.guided.choices import choose, name
from sspe.methods.memory import CONFIRMING_TASKS
from sspe.methods.operators import SAMPLE_LENGTH, Diagnoses, Filing, own_capsules
from sspe.methods.state import Remembered
from sspe.methods.step import Step
from sspe.runtime.budget import together

MAX_NEW = 3
MIN_TO_OPEN = 2  # one alone is more likely a stray
# Unrelated tasks share these: a verdict, an option's letter, a number.
COMMON_ANSWER = re.compile(r"yes|no|true|false|\W*\w?\W*|[\W\d]+", re.IGNORECASE)
LEAD_IN = re.compile(r"\[([^\W\d][\w /&-]{1,38})\]|([^\W\d][\w /&-]{1,38}):\s")
Alike = list[int]  # positions of tasks that must be filed together


class Sorter:
    """Tasks with one lead-in, or else one label, belong together. The model files the rest.

    A label is an answer that recurs. Only the host compares them: the model sees inputs alone.
    """

    def __init__(self, step: Step) -> None:
        self.calls = step.calls
        self.catalog = step.catalog
        capabilities = Remembered.model_validate(step.state).capabilities
        self.homes = {  # answer -> the name of its capability
            _answer(task): capability.capsule.tasks
            for capability in capabilities.values()
            for task in step.catalog.active(capability.members)
        }

    async def remember(
        self, capsule: Capsule, episodes: Sequence[Episode], diagnoses: Diagnoses
    ) -> tuple[Capsule, Capsule]:
        return own_capsules(capsule, episodes)

    @cached_property
    def reserved(self) -> Counter[str]:
        return Counter(map(_answer, self.catalog.reserve()))

    async def sort(
        self, tasks: Sequence[Task], known: Sequence[Capsule], *, may_open: bool
    ) -> Filing:
        filing, handles = Filing(), dict[str, str]()
        for capsule in known:
            kept = handles.setdefault(
                capsule.tasks.casefold() or capsule.capability, capsule.capability
            )
            if kept != capsule.capability:
                filing.same.append((kept, capsule.capability))
        leads = [_lead_in(_opening(task)) for task in tasks]
        shared = {lead for lead, n in Counter(leads).items() if lead and n >= MIN_TO_OPEN}
        names: dict[int, str] = {}
        rest: dict[str | int, Alike] = defaultdict(list)
        for index, (lead, answer) in enumerate(zip(leads, map(_answer, tasks), strict=True)):
            if lead in shared or lead.casefold() in handles:
                names[index] = lead
            elif answer and self.homes.get(answer, "").casefold() in handles:
                names[index] = self.homes[answer]
            elif may_open or not (answer and self.reserved[answer] > 1):
                rest[answer or index].append(index)  # a reserved label waits for the stream
        picked = await self._by_model(tasks, list(rest.values()), known, may_open=may_open)
        for index, chosen in (names | picked).items():
            handle = handles.get(chosen.casefold())
            if handle is None and may_open:
                handle = f"new {chosen.casefold()}"
                filing.new.setdefault(handle, chosen)
            if handle is None:
                continue
            filing.choices[index] = handle
            if may_open and index in picked and (answer := _answer(tasks[index])):
                self.homes[answer] = chosen
                if self.reserved[answer]:
                    filing.widened.append(handle)
        return filing

    async def _by_model(
        self, tasks: Sequence[Task], sets: list[Alike], known: Sequence[Capsule], *, may_open: bool
    ) -> dict[int, str]:
        """One call for each set. A new name that could get no bank is withdrawn."""
        old = {capsule.tasks.casefold(): capsule.tasks for capsule in known if capsule.tasks}
        firsts = [tasks[alike[0]] for alike in sets]
        new: dict[str, str] = {}
        if may_open and sets and (not old or self._promise(firsts) >= CONFIRMING_TASKS):
            values = {"texts": list(map(_opening, firsts)), "known": list(old.values())}
            suggested = await name(self.calls, "domains", "domains", MAX_NEW, **values)
            new = {n.casefold(): n for n in suggested or ([] if old else ["tasks"])}
        offered = list((new | old).values())
        picks: dict[int, str | None] = {}
        waiting = list(range(len(sets)))
        while waiting:
            chosen = await together(*(self._pick(firsts[n], offered) for n in waiting))
            picks.update(zip(waiting, chosen, strict=True))
            promise = {
                pick: self._promise([firsts[n] for n in picks if picks[n] == pick])
                for pick in picks.values()
                if pick and pick.casefold() not in old
            }
            weakest = min(promise, key=promise.__getitem__, default=None)
            offered = [n for n in offered if n != weakest and (n in promise or n.casefold() in old)]
            if weakest is None or promise[weakest] >= CONFIRMING_TASKS or not offered:
                break
            waiting = [n for n in picks if picks[n] == weakest]
        return {index: pick for n, pick in picks.items() if pick for index in sets[n]}

    def _promise(self, firsts: Sequence[Task]) -> int:
        """How many reserved tasks a capability of these sets can expect."""
        if len(firsts) < MIN_TO_OPEN:
            return 0
        counts = (self.reserved[answer] if answer else 0 for answer in map(_answer, firsts))
        return sum(count or CONFIRMING_TASKS // MIN_TO_OPEN for count in counts)

    async def _pick(self, task: Task, offered: list[str]) -> str | None:
        if len(offered) <= 1:
            return offered[0] if offered else None
        values = {"text": _opening(task), "names": offered}
        pick = await choose(self.calls, "file", {"domain": offered}, **values)
        return pick[0] if pick else None


def _opening(task: Task) -> str:
    return headline(" ".join(task.text.split()), SAMPLE_LENGTH)


def _lead_in(text: str) -> str:
    """A template's opening, as in "Bug report: ..." or "[billing] ...", if the text has one."""
    match = LEAD_IN.match(text)
    return (match[1] or match[2]).strip() if match else ""


def _answer(task: Task) -> str:
    """The task's answer, if another task with the same one is likely to be of its kind."""
    answer = headline(task.answers[0], SAMPLE_LENGTH) if task.answers else ""
    return "" if COMMON_ANSWER.fullmatch(answer) else answer
