"""Properties of the pure rules."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sspe.core import rote, rules, splits
from sspe.core.catalog import Catalog
from sspe.core.data import Task
from sspe.core.entries import Audit, Mark, Pair, Risk
from sspe.core.skill import Skill
from sspe.core.stats import compare
from sspe.core.text import percent

marks = st.builds(Mark, hard=st.booleans(), soft=st.sampled_from([0, 0.1, 0.5, 1]), ref=st.just(""))
pairs = st.lists(
    st.builds(Pair, task=st.just("t"), parent=marks, candidate=marks), min_size=1, max_size=5
)
audits = st.lists(
    st.builds(
        Audit,
        bank=st.just("C"),
        version=st.just(""),
        role=st.sampled_from(["current", "historical"]),
        pairs=pairs.map(tuple),
    ),
    max_size=4,
)
risks = st.lists(st.sampled_from(["high", "uncertain", "medium", "low"]), max_size=30).map(
    lambda levels: [Risk(capability=f"C{n}", level=level) for n, level in enumerate(levels)]
)


def total(audit_list, side, field):
    return round(sum(getattr(getattr(p, side), field) for a in audit_list for p in a.pairs), 6)


@given(audits)
def test_admissibility_is_the_papers_definition(found):
    current = [audit for audit in found if audit.role == "current"]
    new, old = (
        (total(current, s, "hard"), total(current, s, "soft")) for s in ("candidate", "parent")
    )
    safe = all(total([a], "candidate", "hard") >= total([a], "parent", "hard") for a in found)
    assert rules.strict_gain(found).admitted == (new > old and safe)
    old_banks = [audit for audit in found if audit.role == "historical"]
    assert rules.admissible(found).admitted == (new > old and all(a.net >= 0 for a in old_banks))


@given(risks, st.integers())
def test_the_papers_router_takes_the_riskiest_and_one_safe_bank(given_risks, seed):
    levels = {risk.capability: risk.level for risk in given_risks}
    chosen = rules.route(given_risks, random.Random(seed))
    assert len(set(chosen)) == len(chosen) <= 2
    if levels:
        worst = next(x for x in ("high", "uncertain", "medium", "low") if x in levels.values())
        assert levels.pop(chosen[0]) == worst
        assert [levels[handle] for handle in chosen[1:]] == ["low"] * ("low" in levels.values())


def tasks_of(groups):
    return [Task(input=f"task {n}", expected="x", group=group) for n, group in enumerate(groups)]


def placed(tasks, catalog=None, **options):
    catalog = catalog or Catalog()
    for placement in splits.place(tasks, catalog, 16, lambda task: True, **options):
        catalog.add(placement)
    return catalog


@given(st.lists(st.sampled_from("abc"), max_size=120), st.randoms())
def test_roles_do_not_depend_on_order_and_banks_keep_their_size(groups, rng):
    tasks = tasks_of(groups)
    first, second = placed(tasks), placed(rng.sample(tasks, len(tasks)))
    assert first.placements == second.placements
    assert all(len(bank.tasks) <= 16 for bank in first.banks())


@pytest.mark.parametrize(
    ("count", "shares"), [(12, (7, 5, 0)), (40, (20, 12, 8)), (150, (104, 16, 30))]
)
def test_shares_of_the_roles(count, shares):
    roles = Counter(p.role for p in placed(tasks_of("a" * count)).placements.values())
    assert (roles["stream"], roles["bank"], roles["held_out"]) == shares


def test_tasks_that_trickle_in_get_the_same_shares():
    catalog = Catalog()
    for task in tasks_of("a" * 40):
        placed([task], catalog, trickling=True)
    assert catalog.counts["a"] == {"stream": 20, "bank": 12, "held_out": 8}


@pytest.mark.parametrize(("count", "held_out"), [(3, 0), (23, 0), (100, 20)])
def test_without_banks_unmarked_tasks_stream_or_are_held_out(count, held_out):
    catalog = placed(tasks_of("a" * count), banks=False)
    assert len(catalog.with_role("held_out")) == held_out
    assert len(catalog.with_role("stream")) == count - held_out


def test_without_banks_every_marked_task_is_in_the_bank():
    marked = [Task(input=f"marked {n}", split="bank") for n in range(40)]
    assert placed(marked, banks=False).with_role("bank") == marked


def test_small_groups_share_a_bank():
    assert len(placed(tasks_of("a" * 20 + "bbbcccddd")).banks()) == 2


@given(
    st.lists(st.sampled_from("abc"), max_size=40),
    st.sampled_from(["given", "grouped", "recurrent", "interleaved"]),
    st.integers(0, 3),
)
def test_every_order_streams_each_task_once(groups, order, seed):
    tasks = tasks_of(groups)
    batches = splits.batches(tasks, lambda task: task.group, order, 4, seed)
    assert sorted(t.input for batch in batches for t in batch) == sorted(t.input for t in tasks)
    assert all(0 < len(batch) <= 4 for batch in batches)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("given", "aa ba bb"),
        ("grouped", "aa a bb b"),
        ("recurrent", "aa bb a b"),
        ("interleaved", "ab ab ab"),
    ],
)
def test_orders(order, expected):
    batches = splits.batches(tasks_of("aababb"), lambda task: task.group, order, 2, 0)
    assert " ".join("".join(task.group for task in batch) for batch in batches) == expected


def test_part_of_a_long_input_is_a_quotation_but_shared_wording_is_not():
    frame = "Please read the following customer note and then reply: "
    banked = [
        Task(input=frame + note)
        for note in ("my blue kettle leaks from its base when it boils", "hi")
    ]

    def faults(text):
        return list(rote.quotations(Skill.of(""), Skill.of(text), banked))

    assert not faults(f"Tasks begin with: {frame}")
    assert faults("Example: blue kettle leaks from its base when it")


def test_the_interval_and_the_test_on_known_values():
    result = compare([False] * 9 + [True] * 21, [True] * 29 + [False])
    assert (result.repairs, result.regressions) == (9, 1)
    assert result.p_value == pytest.approx(22 / 1024)
    assert (result.low, result.high) == pytest.approx((0.0563, 0.4437), abs=1e-4)
    assert not result.could_be_chance
    assert compare([False] * 3 + [True] * 9, [True] * 12).could_be_chance


def test_a_score_is_never_rounded_to_all_or_none():
    shown = [percent(right / 240) for right in (0, 1, 120, 239, 240)]
    assert shown == ["0%", "1%", "50%", "99%", "100%"]
