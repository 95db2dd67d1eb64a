"""The writer for a model that cannot write: the host teaches by worked examples alone."""

from collections.abc import Sequence

from sspe.core.entries import Capsule, Cause, Risk
from sspe.core.skill import Skill
from sspe.core.text import counted, words
from sspe.methods.candidate import Draft, Goal
from sspe.methods.examples import Example, add_examples, extended, split_examples, unretired, usable
from sspe.methods.guided.choices import choose
from sspe.methods.operators import TOO_LONG, Brief, Repair
from sspe.methods.step import Step

GUIDANCE = "The owner's guidance: "
MAX_PARTS = 3  # that get a candidate of their own
NO_EXAMPLES = (
    "the guided writer teaches by short expected answers, and these tasks have none that it may "
    "quote. Logs and reports need --quote-traffic"
)


class GuidedReviewer:
    def __init__(self, step: Step) -> None:
        self.step = step

    async def review(self, draft: Draft, capsules: Sequence[Capsule]) -> list[Risk]:
        if len(capsules) < 2:
            return []  # one bank is audited whatever its risk
        numbers = list(range(1, len(capsules) + 1))
        pick = await choose(
            self.step.calls, "risk", {"number": numbers}, change=draft.summary, capsules=capsules
        )
        return [
            Risk(capability=capsule.capability, level="high" if number == pick[0] else "low")
            for number, capsule in enumerate(capsules, 1)
            if pick
        ]


class GuidedWriter:
    def __init__(self, step: Step) -> None:
        self.step = step

    async def propose(self, brief: Brief) -> list[Draft]:
        """A candidate for each part that the failures read, since only running tells which."""
        step = self.step
        if not (tasks := usable(step, brief.examples, brief.episodes)):
            return [Draft(None, NO_EXAMPLES)]
        drafts = []
        for part in self._parts(brief):
            rules, held = split_examples(step.skill, part)
            examples = extended(unretired(step, held), tasks, brief.example_count or len(tasks))
            if set(examples) - set(held):
                drafts.append(self._draft(self._guided(rules, part), part, examples))
        return drafts or [Draft(None, "no task is left to make an example of")]

    async def project(self, repair: Repair) -> Draft:
        """Put examples like the broken tasks last, where they sway the agent most."""
        step, last = self.step, repair.setbacks[-1]
        part = next(iter(repair.parent.changed_parts(last.skill)), next(iter(last.skill.parts)))
        rules, examples = split_examples(last.skill, part)
        to_mend = ("broke", "failed") if repair.goal == Goal.FIX else ("broke",)
        broken = [step.catalog.task(case.task) for case in last.cases if case.result in to_mend]
        if repair.goal in (Goal.SHORTER, Goal.EDIT, Goal.RESTORE):
            dropped = [e for e in split_examples(repair.parent, part)[1] if e not in examples]
            examples += [_nearest(task.text, dropped) for task in broken if dropped]
        added = [Example.of(task) for task in usable(step, broken, step.episodes)]
        like = [_nearest(task.text, examples) for task in broken if examples]
        tail = list(dict.fromkeys([*like, *added]))
        examples = [*(example for example in dict.fromkeys(examples) if example not in tail), *tail]
        if not tail:
            return Draft(None, "the guided writer has no repair left to try")
        return self._draft(rules, part, examples, "examples of what broke, at the end")

    async def shorten(self) -> Draft:
        for part in self.step.skill.instructions:
            rules, examples = split_examples(self.step.skill, part)
            by_answer = sorted(examples, key=lambda example: example.answer)
            if spare := by_answer[1::2]:
                kept = [example for example in examples if example not in spare]
                return self._draft(rules, part, kept, "half of the examples")
        return Draft(None, "the guided writer has no spare example to drop; try --writer rewrite")

    def _parts(self, brief: Brief) -> list[str]:
        """Return the parts to teach, first those read last, which tend to give the answer."""
        skill = self.step.skill
        bodies = [name for name, place in skill.places.items() if place.kind == "body"]
        failures = (e.outcome.execution for e in brief.episodes if not e.passed)
        read = [name for run in failures for name in reversed(run.read or bodies)]
        return [name for name in dict.fromkeys(read or bodies) if name in bodies][:MAX_PARTS]

    def _guided(self, skill: Skill, part: str) -> Skill:
        """Add the owner's guidance to the part, since this writer cannot act on it."""
        if not (guidance := " ".join(self.step.settings.guidance.split())):
            return skill
        lines = [line for line in skill.parts[part].splitlines() if not line.startswith(GUIDANCE)]
        return skill.with_parts({part: "\n".join(lines).rstrip() + f"\n\n{GUIDANCE}{guidance}"})

    def _draft(
        self, rules: Skill, part: str, examples: Sequence[Example], summary: str = ""
    ) -> Draft:
        skill = add_examples(self.step, rules, part, examples)
        if skill in (rules, self.step.skill):
            return Draft(None, TOO_LONG, cause=Cause.TOO_LONG)
        new, old = (set(split_examples(each, part)[1]) for each in (skill, self.step.skill))
        summary = summary or counted(len(new - old), "worked example")
        return Draft(skill, summary, forecast=summary, kind="examples")


def _nearest(text: str, examples: Sequence[Example]) -> Example:
    return max(examples, key=lambda example: len({*words(text)} & {*words(example.input)}))
