"""How many executions a run may make, and how many it tends to. Both follow from its tasks.

The constants are fitted to scripted runs. measure/estimates.py checks them on others.
"""

import math

from sspe.core.catalog import Catalog

BASE, FOR_A_ROOT = 820, 60  # for each capability, and for the square root of its tasks
FOR_A_TASK, FOR_AUDITS = 10, 64  # in a dear run. Audits of older capabilities grow with the root.
EXAMPLES_ALONE = 0.4  # of that, with no race and few second tries


def default_budget(catalog: Catalog) -> int:
    """Return the executions for learning: one a task, and tests that grow with their root."""
    return round(sum(size + BASE + FOR_A_ROOT * math.sqrt(size) for size in _sizes(catalog)))


def expected_executions(catalog: Catalog, *, writes_rules: bool) -> int:
    """What most runs stay under, with their held-out tasks."""
    sizes = _sizes(catalog)
    count = max(len(sizes), 2 if catalog.discover else 1)
    for_a_root = FOR_AUDITS * (1 - 1 / count)
    learning = sum(FOR_A_TASK * size + for_a_root * math.sqrt(size) for size in sizes)
    learning = min(learning, default_budget(catalog)) * (1 if writes_rules else EXAMPLES_ALONE)
    return round(learning) + 2 * sum(roles["held_out"] for roles in catalog.counts.values())


def _sizes(catalog: Catalog) -> list[int]:
    return list(filter(None, (n["stream"] + n["bank"] for n in catalog.counts.values())))
