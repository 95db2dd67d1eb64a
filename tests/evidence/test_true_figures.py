"""After any history, `status` and the report agree with a fresh scoring."""

import random
import re
from pathlib import Path
from statistics import fmean

import pytest
from report_runs import data, words
from world import TOPICS, World, answer_to, make_tasks

import sspe
from sspe.core.data import Execution, digest
from sspe.core.entries import Findings
from sspe.core.text import percent
from sspe.session.approvals import Approvals
from sspe.session.status import status
from sspe.store.folder import Run

RUN = Path("run")


class Agent:
    """Knowing a topic solves most of its tasks. Which ones depends on the agent's version."""

    def __init__(self):
        self.fingerprint, self.ran = "1", set()

    def passes(self, skill, text):
        return f"Know {text.split()[1]}." in skill and digest(self.fingerprint, text) > "3"

    async def run(self, assignment):
        skill, text = assignment.skill, assignment.input
        self.ran.add((self.fingerprint, skill.digest, text))
        return Execution(output=answer_to(text) if self.passes(skill.body, text) else "no idea")


class History:
    def __init__(self, seed):
        self.chance, self.agent, self.topics = random.Random(seed), Agent(), 0
        self.options = {"run": RUN, "agent": self.agent, "model": World()}

    def teach(self, approve=False):
        self.topics = min(3, self.topics + 1)
        tasks = make_tasks(TOPICS[: self.topics], stream=6, bank=4, held_out=2)
        sspe.evolve(tasks, approve=approve, **self.options)

    def roll_back(self):
        with Run(RUN) as run, run.locked():
            earlier = run.journal.skill(self.chance.choice(run.journal.lineage()))
            run.seal("rollback", earlier, Findings())

    def edit(self):
        lines = (RUN / "SKILL.md").read_text(encoding="utf-8").splitlines()
        lines[self.chance.randrange(len(lines))] = f"Note {self.chance.random()}."
        (RUN / "SKILL.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
        with Run(RUN) as run, run.locked():
            pass

    def repair(self):
        self.edit()
        self.teach()

    def approve(self):
        self.teach(approve=True)
        with Run(RUN) as run, run.locked():
            for change in Approvals(run).waiting():
                if change.parent == run.skill:
                    Approvals(run).commit(change)

    def change_agent(self):
        self.agent.fingerprint += "+"
        self.score_some()

    def score_some(self):
        sspe.evaluate(limit=self.chance.randint(1, 20), **self.options)

    def truth(self, entry):
        """By task: a fresh scoring of those that this agent has run under the entry's skill."""
        with Run(RUN, reader=True) as run:
            skill, agent = run.journal.skill(run.journal.lineage()[entry]), self.agent
            ran = (
                t
                for t in run.catalog.tasks()
                if (agent.fingerprint, skill.digest, t.text) in agent.ran
            )
            return {(t.id, t.group, t.split): agent.passes(skill.body, t.text) for t in ran}


def check(history):
    now, page, charts = history.truth(-1), data(), words("capabilities")
    for tag, passed in (("fails", False), ("passes", True)):
        listed = {page["texts"][task["id"]] for task in page["tasks"] if tag in task["tags"]}
        assert listed == {id for (id, *_), score in now.items() if score == passed}
    for name, said in status(RUN).capabilities.items():

        def own(scores, name=name):
            return {k: v for k, v in scores.items() if k[1] == name and k[2] != "held_out"}

        fresh, row = own(now), re.search(rf"{name} .*?(?= team\d |$)", charts)[0]
        assert (said.fresh, said.failing) == (len(fresh), list(fresh.values()).count(False))
        if not fresh:
            assert (said.now, said.level, "Now not measured" in row) == (None, "unmeasured", True)
            if (last := said.last_known) and last.source == "present":
                assert last.score == pytest.approx(fmean(own(history.truth(last.entry)).values()))
            continue
        best = own(history.truth(said.best_entry))
        shared = best.keys() & fresh.keys()
        assert said.compared == len(shared)
        assert said.now == pytest.approx(fmean(fresh[task] for task in shared))
        assert said.best == pytest.approx(fmean(best[task] for task in shared))
        assert (said.level == "at_best") == (0 < said.now == said.best)
        assert re.search(rf" {percent(said.now)} now \S+ best {percent(said.best)}", row)
    if shown := re.search(r"overall\? \d+% → (\d+%) of (\d+)", words("answer")):
        start = history.truth(0)
        held_out = [score for task, score in now.items() if task[2] == "held_out" and task in start]
        assert shown.groups() == (percent(fmean(held_out)), str(len(held_out)))


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_true_after_a_random_history(seed):
    history = History(seed)
    history.teach()
    events = ["teach", "roll_back", "edit", "repair", "approve", "change_agent", "score_some"]
    for event in history.chance.sample(events, len(events)):
        getattr(history, event)()
        check(history)


def test_a_skill_that_quotes_every_held_out_task_gets_no_earlier_skills_score():
    tasks = make_tasks(TOPICS[:1])
    options = {"run": RUN, "agent": Agent(), "model": World()}
    assert sspe.evolve(tasks, **options).held_out
    quotes = "".join(f"{task['input']}\n" for task in tasks if task["split"] == "held_out")
    (RUN / "SKILL.md").write_text(f"Know amber.\n{quotes}", encoding="utf-8")
    assert sspe.evolve(tasks, **options).held_out is None


def test_the_best_skill_is_found_behind_others_that_fix_more_and_break_more():
    def lists_it(skill, task):
        return "yes" if task.input in skill.split() else "no"

    tasks = [{"input": name, "expected": "yes"} for name in "abcdefgh"]
    sspe.evolve(tasks, run=RUN, skill="a b c d e\n", agent=lists_it, method="static", no_split=True)
    for text in ("e f g", "e f h", "e g h", "f g h", "a b c d"):
        (RUN / "SKILL.md").write_text(f"{text}\n", encoding="utf-8")
        sspe.evolve(run=RUN, agent=lists_it)
        sspe.evaluate(run=RUN, agent=lists_it)
    (said,) = status(RUN).capabilities.values()
    assert (said.level, said.now, said.best, said.best_entry) == ("behind", 4 / 8, 5 / 8, 0)
