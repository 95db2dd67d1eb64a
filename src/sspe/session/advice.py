"""What to tell the owner when a run ends: why nothing was committed, and what is in doubt."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sspe.core.catalog import Catalog
from sspe.core.entries import Cause, Entry
from sspe.core.options import GATES
from sspe.core.text import counted
from sspe.methods.capabilities import CapabilityFlags
from sspe.session.narration import few, group_name, waits
from sspe.session.settings import Settings

UNREAD = "If your agent reads the text from its file, and not from its argument, give --project."


def open_problems(
    flags: Sequence[CapabilityFlags], catalog: Catalog, *, waiting: bool
) -> list[str]:
    """What only the owner of the tasks can settle."""
    said = []
    if not waiting and (names := [group_name(s.handle, catalog) for s in flags if s.slipped]):
        said.append(
            f"The skill has slipped from its best on {few(names)}, and the run gave up repairing "
            "that. sspe status shows how far, and how to go back."
        )
    if names := [group_name(s.handle, catalog) for s in flags if s.conflict]:
        said.append(
            f"There is a conflict in {few(names)}: new tasks and old ones keep contradicting "
            "each other. sspe status shows both, and sspe retire drops those that no longer hold."
        )
    if unfixed := [] if waiting else [task.label for each in flags for task in each.unfixed]:
        said.append(
            f"The run gave up on {counted(len(unfixed), 'pinned task')} ({few(unfixed)}). "
            "sspe log shows what was tried, and which tasks stood in the way."
        )
    if suspects := [task.label for each in flags for task in each.suspects]:
        said.append(
            f"The answers of {counted(len(suspects), 'task')} differ from those of similar tasks "
            f"({few(suspects)}). If they are wrong, correct them or run sspe retire."
        )
    return said


def emptied_banks(catalog: Catalog, gate: str) -> list[str]:
    if catalog.discover or GATES[gate].races:
        return []
    return [
        f"All bank tasks of {group_name(handle, catalog)} are retired, so it "
        "is neither learnt nor audited. Add a few tasks of that group, and evolve again."
        for handle in filter(catalog.outlives_its_bank, catalog.handles.values())
    ]


def why_nothing_committed(entries: Iterable[Entry], settings: Settings) -> str:
    steps = [entry for entry in entries if entry.kind == "step"]
    if not steps:
        return "Nothing was kept, as there is no task to learn from. Add some, with no `split`."
    if any(map(waits, steps)):
        return "Nothing was kept, as no change was approved."
    cause, count = Counter(_cause(entry, settings) for entry in steps).most_common(1)[0]
    return f"Nothing was kept. In {count} of {len(steps)} steps, {cause}"


def _cause(entry: Entry, settings: Settings) -> str:
    cause = entry.findings.cause
    if cause != Cause.NO_BANK and all(seen.mark.hard for seen in entry.batch):
        cause = Cause.NOTHING_FAILS
    if cause in (Cause.RESTING, Cause.BUDGET):  # both follow proposals that missed
        cause = Cause.NO_GAIN
    gate = "a stronger --model" if settings.rules.races else "the careful gate"
    other = "guided" if settings.writer == "rewrite" else "rewrite"
    unread = f" {UNREAD}" if settings.agent is not None and not settings.project else ""
    advice: dict[Cause | None, str] = {
        Cause.NO_BANK: "no task could test a change. Add tasks that can be scored, leave `split` "
        "out, or give each a `group`.",
        Cause.NOTHING_FAILS: "the skill solved the whole batch. Add tasks that it fails.",
        Cause.TOO_LONG: "the change was too long. Raise --max-skill-tokens, or run sspe compact.",
        Cause.HARM: "each change broke other tasks. Try a stronger --model, or --guidance.",
        Cause.OVER_LIMIT: "each change broke a --max-task limit. Raise it, or give --guidance.",
        Cause.CONFLICT: "new tasks contradict old ones. sspe status shows both, and sspe retire "
        "drops those that no longer hold.",
        Cause.NO_GAIN: "no change fixed a task, or enough of them to rule out chance. Check "
        f"with sspe eval that the scorer accepts a right answer, then try {gate}, or --guidance."
        + unread,
        Cause.UNPROVEN: "the change may be right, but is unproven. More tasks would settle it.",
    }
    reason = entry.findings.reason or "the method made no update"
    return advice.get(cause, f"{reason}. Try a stronger --model, or --writer {other}.")
