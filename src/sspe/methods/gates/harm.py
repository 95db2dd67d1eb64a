"""Does the candidate make any capability worse? All of them are audited side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sspe.core.data import Task
from sspe.core.entries import NOTICEABLE
from sspe.core.sequential import KeptTest, Plan, SignTest
from sspe.methods.gates.duel import Duel, change
from sspe.methods.gates.gain import MOST_RUNS
from sspe.runtime.budget import together

BREADTH = 64  # tasks of one audit, shared among the capabilities
FEWEST_EACH = 4
WAVE_EACH = 6  # for each capability, where results can be luck
LOSS = Plan(early=(0.016,) * 2, error=0.1, most=30)
SPREAD_LOSS = Plan(early=(), error=0.05, most=0)  # one look at all capabilities together
TRADE = 3  # a capability may lose one point for this many that it gains
LEANING = 2  # tasks lost on balance, from which a capability is looked at further
RUIN_TASKS = 4  # lost on balance, before half a score lost counts without a clear test
FEW_LOST, FEW_KEPT = 3, 0.75  # likewise, and the share kept, when a capability runs out of tasks
Orders = Mapping[str, Sequence[Task]]


@dataclass(frozen=True)
class Harm:
    harmed: Sequence[str]
    tasks: Mapping[str, Sequence[Task]]  # those that were compared, by capability


def breadth(capabilities: int) -> int:
    return max(FEWEST_EACH, BREADTH // max(2, capabilities))


async def exact_harm(
    duel: Duel, orders: Orders, size: int, gained: Orders, excused: Callable[[str, Task], bool]
) -> Harm:
    """For a repeatable agent. Only a task that scores now can lose, and every loss is real."""
    queues = {handle: list(order) for handle, order in orders.items()}
    tasks: dict[str, list[Task]] = {handle: [] for handle in orders}

    def loses(handle: str) -> bool:
        changes = duel.changes([task for task in tasks[handle] if not excused(handle, task)])
        gains = duel.changes(gained.get(handle, ()))
        credit = sum(gain if gain < 0 else gain / TRADE for gain in gains)
        return sum(changes) + credit <= -min(0.25, NOTICEABLE * max(1, len(changes)))

    first = max(2, size // 4)
    for count, next_count in ((first, size - first), (size - first, 0)):
        # Once harm has shown, only those capabilities go on, to give a repair enough to see.
        handles = list(filter(loses, orders)) or list(orders)
        waves = await duel.pick([queues[handle] for handle in handles], count, least=NOTICEABLE)
        # The parent's runs are not lost if harm shows: the next audit needs them too.
        ahead = [task for handle in handles for task in queues[handle][:next_count]]
        await together(
            duel.run([task for wave in waves for task in wave]),
            duel.rollouts.evaluate(duel.parent, ahead),
        )
        for handle, wave in zip(handles, waves, strict=True):
            tasks[handle] += wave
    return Harm(list(filter(loses, orders)), tasks)


@dataclass
class _Watch:
    """One capability's evidence so far."""

    queue: list[Task]
    tasks: list[Task] = field(default_factory=list)
    loss: SignTest = field(default_factory=lambda: SignTest(LOSS))
    kept: KeptTest = field(default_factory=KeptTest)
    spent: bool = False

    @property
    def harmed(self) -> bool:
        if self.loss.clear or not self.spent or self.loss.net <= 0:
            return self.loss.clear
        ruined = self.kept.looks_ruined and self.loss.net >= RUIN_TASKS
        # A dozen tasks seldom prove a loss, and a false alarm costs only a repair.
        sunk = self.loss.net >= FEW_LOST and self.kept.new <= FEW_KEPT * self.kept.old
        return ruined or self.loss.passes or (sunk and len(self.loss.changes) < LOSS.most)

    def settled(self, least: int) -> bool:
        compared, lost = len(self.loss.changes), self.loss.net
        # A weak capability has too few passes to bet on, but its ruin would still show as a loss.
        level = compared >= WAVE_EACH * (2 + max(0, lost))
        safe = compared >= least and lost < LEANING and (self.kept.clear or level)
        return self.spent or self.loss.clear or safe


async def sampled_harm(
    duel: Duel, orders: Orders, wider: int, gained: Orders, *, reruns: bool
) -> Harm:
    """Each capability goes on until a loss is clear, or ruin is excluded and none is in sight."""
    watches = {handle: _Watch(list(order)) for handle, order in orders.items()}
    for handle, tasks in gained.items():
        firsts = (duel.bouts[task.identity][0] for task in tasks)
        watches[handle].kept.add((old.value, new.value) for old, new in firsts)
    least = wider * WAVE_EACH
    while (going := [w for w in watches.values() if not w.settled(least)]) and not any(
        watch.harmed for watch in watches.values()
    ):
        fresh = await duel.pick([watch.queue for watch in going], WAVE_EACH)
        waves = [
            new + duel.disputed(watch.tasks, MOST_RUNS) * (reruns and watch.loss.net >= LEANING)
            for watch, new in zip(going, fresh, strict=True)
        ]
        bouts = iter(await duel.run([task for wave in waves for task in wave]))
        for watch, new, wave in zip(going, fresh, waves, strict=True):
            own = [next(bouts) for _ in wave]
            watch.tasks += new
            watch.loss.add(-change(bout) for bout in own)
            watch.kept.add((old.value, new.value) for old, new in own[: len(new)])
            watch.spent = not wave or len(watch.loss.changes) >= LOSS.most
    harmed = [handle for handle, watch in watches.items() if watch.harmed]
    pooled = SignTest(SPREAD_LOSS)
    pooled.add(loss for watch in watches.values() for loss in watch.loss.changes)
    if not harmed and len(watches) > 1 and pooled.passes:  # small losses, spread over many
        harmed = [handle for handle, watch in watches.items() if watch.loss.net > 0]
    return Harm(harmed, {handle: watch.tasks for handle, watch in watches.items()})
