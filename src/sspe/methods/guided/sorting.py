"""Discovery with a small model, which cannot tell that a task is of a new kind but can pick one."""

from collections import Counter
from collections.abc import Sequence

from sspe.calls import Calls
from sspe.core.data import Task
from sspe.core.history import Capsule
from sspe.limits import together
from sspe.methods.guided.choices import choose, name
from sspe.methods.guided.layout import lead_in, one_line
from sspe.methods.writer import SAMPLE_LENGTH, Filing

MOST_NEW = 3
FEWEST_TO_OPEN = 2  # tasks; one alone is more likely a stray


async def sort(
    calls: Calls, tasks: Sequence[Task], known: Sequence[Capsule], *, may_open: bool
) -> Filing:
    """A shared lead-in settles a task at no cost. The model files the others, one call each."""
    texts = [one_line(task.text, SAMPLE_LENGTH) for task in tasks]
    filing, handles = Filing(), dict[str, str]()
    for capsule in known:
        kept = handles.setdefault(
            capsule.tasks.casefold() or capsule.capability, capsule.capability
        )
        if kept != capsule.capability:
            filing.same.append((kept, capsule.capability))
    leads = [lead_in(text) for text in texts]
    shared = {lead for lead, count in Counter(leads).items() if lead and count >= FEWEST_TO_OPEN}
    names = {
        i: lead for i, lead in enumerate(leads) if lead in shared or lead.casefold() in handles
    }
    if rest := [index for index in range(len(texts)) if index not in names]:
        picks = await _by_model(calls, [texts[index] for index in rest], known, may_open=may_open)
        names |= {index: pick for index, pick in zip(rest, picks, strict=True) if pick}
    counts = Counter(names.values())
    for index, chosen in names.items():
        if chosen.casefold() in handles:
            filing.choices[index] = handles[chosen.casefold()]
        elif may_open and (counts[chosen] >= FEWEST_TO_OPEN or not known):
            filing.choices[index] = f"new {chosen.casefold()}"
            filing.new.setdefault(filing.choices[index], chosen)
    return filing


async def _by_model(
    calls: Calls, texts: list[str], known: Sequence[Capsule], *, may_open: bool
) -> list[str | None]:
    names = {capsule.tasks.casefold(): capsule.tasks for capsule in known if capsule.tasks}
    if may_open:
        suggested = await name(calls, "domains", MOST_NEW, texts=texts, known=list(names.values()))
        for domain in suggested or ([] if names else ["tasks"]):
            names.setdefault(domain.casefold(), domain)
    offered = list(names.values())
    if len(offered) <= 1:
        return [offered[0] if offered else None] * len(texts)
    picks = await together(
        *(choose(calls, "file", [offered], text=text, names=offered, known=known) for text in texts)
    )
    return [pick[0] if pick else None for pick in picks]
