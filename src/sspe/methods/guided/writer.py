"""Algorithm 1's operators for a model that can choose but cannot write."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sspe.core import refusals
from sspe.core.data import Episode, counted
from sspe.core.entries import Capsule, Cause, Risk
from sspe.core.errors import InputError
from sspe.core.text import count_tokens, words
from sspe.methods.candidate import Draft, Goal
from sspe.methods.guided.choices import choose, name
from sspe.methods.guided.coverage import covering
from sspe.methods.guided.layout import Example, Layout, Section, lead_in
from sspe.methods.guided.lessons import Lesson, Lessons
from sspe.methods.operators import TOO_LONG, Analysis, Repair, Setback, host_refusals
from sspe.methods.step import Step
from sspe.runtime.budget import together

LABEL_LENGTH = 40
FIRST_EXAMPLES, MOST_EXAMPLES = 2, 5  # for each label
NEW_UNLABELLED, MOST_UNLABELLED = 5, 12  # in a step, and in a section, where answers do not recur
SECTION_TOKENS = 600  # of such examples
RECURRING = 0.75  # answers are labels when at most this share of them are distinct
FEWEST_REPEATS = 2  # one may be chance
BROKEN_SHOWN = 3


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
    def __init__(self, step: Step, lessons: Lessons) -> None:
        if not step.skill.is_single:
            raise InputError("The guided writer teaches one text. For parts, use --writer rewrite.")
        self.step = step
        self.lessons = lessons
        self.parent = Layout.of(step.skill)

    async def propose(
        self,
        episodes: Sequence[Episode],
        analysis: Analysis,
        current: Sequence[str],
        turned_down: Sequence[tuple[str, str]],
    ) -> Draft:
        if not any(map(self.lessons.by_capability.get, current)):
            return Draft(
                None,
                "the guided writer teaches by short expected answers, and these tasks have none",
            )
        headings = [await self._heading(h) for h in current if self.lessons.by_capability.get(h)]
        sections = await together(*map(self._taught, headings))
        layout = self.parent.put(*sections).guided(self.step.settings.guidance)
        old = {example for section in self.parent.sections for example in section.examples}
        added = {
            s.heading: len(set(s.examples) - old)
            for s in sections
            if s != self.parent.section(s.heading)
        }
        summary = ", ".join(
            f"{counted(count, 'more example')} under '{heading}'"
            for heading, count in added.items()
        )
        return (
            self._draft(layout, summary)
            if added
            else Draft(None, "no failure is left to teach from")
        )

    async def project(self, repair: Repair) -> Draft:
        last, goal = repair.setbacks[-1], repair.goal
        candidate, attempt = last.skill, last.attempt
        broken = [case for case in last.cases if case.result == "broke"]
        seen = {setback.skill.digest for setback in repair.setbacks} | {self.step.skill.digest}
        drafts: list[Draft] = []
        revised = Layout.of(candidate)
        for summary, layout in self._repairs(revised, self._harmed(revised, last), goal):
            draft = self._draft(layout, summary)
            if draft.skill and draft.skill.digest not in seen:
                seen.add(draft.skill.digest)
                drafts.append(draft)
        if goal == Goal.SHORTER:
            drafts = [d for d in drafts if d.skill and d.skill.tokens < self.step.skill.tokens]
        if len(drafts) <= 1 or not broken:
            return (
                drafts[0] if drafts else Draft(None, "the guided writer has no repair left to try")
            )
        numbers = list(range(1, len(drafts) + 1))
        values = {
            "change": attempt.summary,
            "broken": broken[:BROKEN_SHOWN],
            "repairs": [d.summary for d in drafts],
            "guidance": self.step.settings.guidance,
        }
        pick = await choose(self.step.calls, "repair", {"number": numbers}, **values)
        return drafts[pick[0] - 1] if pick else Draft(None, "the writer chose no repair")

    async def shorten(self) -> Draft:
        thinner = self.parent.put(
            *(self._sparing_policy(s, s.thinned()) for s in self.parent.sections)
        )
        if thinner == self.parent:
            return Draft(
                None, "the guided writer has no spare example to drop; try --writer rewrite"
            )
        return self._draft(thinner, "half of the examples")

    async def _heading(self, handle: str) -> str:
        if handle not in self.lessons.headings:
            inputs = [lesson.input for lesson in self.lessons.by_capability[handle]]
            leads = set(map(lead_in, inputs))
            scope = (
                [*leads]
                if len(leads) == 1 and all(leads)
                else await name(self.step.calls, "scope", "subject", 1, texts=inputs[:6])
            )
            heading = scope[0] if scope else "Tasks like these"
            taken = sum(h.split(" (kind ")[0] == heading for h in self.lessons.headings.values())
            self.lessons.headings[handle] = f"{heading} (kind {taken + 1})" if taken else heading
        return self.lessons.headings[handle]

    def _lessons(self, section: Section) -> list[Lesson]:
        handles = (h for h, heading in self.lessons.headings.items() if heading == section.heading)
        return self.lessons.by_capability.get(next(handles, ""), [])

    def _labels(self, section: Section) -> tuple[str, ...]:
        """The closed set of answers, where they are short and recur."""
        lessons = self._lessons(section)
        answers = list({**dict(section.examples), **{x.input: x.answer for x in lessons}}.values())
        distinct = tuple(dict.fromkeys([*section.labels, *answers]))
        short = all(len(a) <= LABEL_LENGTH and ", " not in a and "\n" not in a for a in distinct)
        recur = len(set(answers)) <= min(RECURRING * len(answers), len(answers) - FEWEST_REPEATS)
        return distinct if short and (recur or distinct == section.labels) else ()

    def _unused(self, section: Section, *, passed: bool) -> list[Example]:
        """Examples from the lessons that the section lacks, the latest first."""
        lessons = reversed(self._lessons(section))
        examples = (Example(x.input, x.answer) for x in lessons if x.passed == passed)
        held = set(map(str, section.examples))
        return [example for example in examples if str(example) not in held]

    async def _taught(self, heading: str) -> Section:
        """The section with new examples, offered by answer so that they are not all alike."""
        section = self.parent.section(heading)
        if not (failed := self._unused(section, passed=False)):
            return section
        section = replace(section, labels=self._labels(section))
        if not section.labels:
            return self._covering(section, failed, self._unused(section, passed=True))
        offers: dict[str, list[Example]] = defaultdict(list)
        for example in failed:
            offers[example.answer].append(example)
        added, open_questions = [], []
        for label in section.labels:
            held = sum(example.answer == label for example in section.examples)
            # Failures that are left out are the evidence that the section carries over.
            wanted = max(FIRST_EXAMPLES - held, bool(offers[label]))
            solved = [e for e in self._unused(section, passed=True) if e.answer == label]
            options = (
                offers[label] if len(offers[label]) > wanted else [*offers[label], *solved][:wanted]
            )
            if wanted == 1 and len(options) > 1:
                open_questions.append(options[:3])
            else:
                added += options[:wanted]
        if open_questions:
            numbers = {
                f"set_{place}": list(range(1, len(options) + 1))
                for place, options in enumerate(open_questions, 1)
            }
            values = {"sets": open_questions, "guidance": self.step.settings.guidance}
            picks = await choose(self.step.calls, "examples", numbers, **values)
            added += [
                options[pick - 1]
                for options, pick in zip(open_questions, picks or [], strict=False)
            ]
        return self._with_examples(section, added)

    def _covering(self, section: Section, first: list[Example], then: list[Example]) -> Section:
        """More examples where answers are no labels. Those that show the least make room."""
        added = covering(first, NEW_UNLABELLED, section.examples, SECTION_TOKENS / 2)
        spare = NEW_UNLABELLED - len(added)
        added += covering(then, spare, [*section.examples, *added], _room(added) / 2)
        kept = covering(section.examples, MOST_UNLABELLED - len(added), added, _room(added))
        examples = (*(example for example in section.examples if example in kept), *added)
        return self._sparing_policy(section, replace(section, examples=examples))

    def _with_examples(self, section: Section, added: Sequence[Example]) -> Section:
        """Answers take turns, as a run of one answer biases the model. The oldest make room."""
        by_answer: dict[str, list[Example]] = defaultdict(list)
        for example in (*section.examples, *added):
            by_answer[example.answer].append(example)
        ranked = [item for each in by_answer.values() for item in enumerate(each[-MOST_EXAMPLES:])]
        examples = tuple(example for _, example in sorted(ranked, key=lambda item: item[0]))
        return self._sparing_policy(section, replace(section, examples=examples))

    def _sparing_policy(self, old: Section, new: Section) -> Section:
        policy = set(self.step.policy)
        owned = [e for e in old.examples if e not in new.examples and _lines(e) & policy]
        return replace(new, examples=(*owned, *new.examples))

    def _harmed(self, layout: Layout, setback: Setback) -> set[str]:
        """The headings of the capabilities that lost, or else of the sections most like them."""
        headings = self.lessons.headings
        lost = (a.bank for a in setback.attempt.audits if len(a.broke) > len(a.fixed))
        if known := {headings[handle] for handle in lost if handle in headings}:
            return known
        sections = (*layout.sections, *self.parent.sections)
        return {
            max(sections, key=lambda s: _overlap(case.input, str(s))).heading
            for case in setback.cases
            if sections and case.result == "broke"
        }

    def _repairs(
        self, layout: Layout, harmed: set[str], goal: Goal
    ) -> Iterator[tuple[str, Layout]]:
        """Only repairs that suit the harm are offered: a small model picks a poor one if it can."""
        changed = [s for s in layout.sections if s != self.parent.section(s.heading)]
        restored = layout.put(*map(self.parent.section, sorted(harmed)))
        if goal in (Goal.SHORTER, Goal.EDIT):
            yield "restore the harmed sections", restored
        elif bystanders := harmed - {section.heading for section in changed}:
            # The section that stands nearest to the task has the most say.
            moved = layout.with_last(bystanders)
            yield "move the harmed sections last", moved
            fuller = (self._filled(layout.section(heading)) for heading in sorted(bystanders))
            yield "move the harmed sections last, with more examples", moved.put(*fuller)
        elif harmed and len(changed) > len(harmed):
            yield "restore the harmed sections", restored.with_last(harmed)
        else:
            yield "add more examples", layout.put(*map(self._filled, changed))
            yield "move the changed sections last", layout.with_last({s.heading for s in changed})

    def _filled(self, section: Section) -> Section:
        """Up to one more example for each label, a failed one if there is any."""
        unused = [*self._unused(section, passed=False), *self._unused(section, passed=True)]
        if not section.labels:
            return self._covering(section, unused, [])  # what broke is like what had passed
        fitting = (e for e in reversed(unused) if e.answer in section.labels)
        return self._with_examples(section, list({e.answer: e for e in fitting}.values()))

    def _draft(self, layout: Layout, summary: str) -> Draft:
        """Apply rule 7. An example that the host refuses is left out."""
        step = self.step
        while faults := host_refusals(step, layout.skill):
            kept = [
                replace(
                    s,
                    examples=tuple(e for e in s.examples if not _refused(e, faults)),
                )
                for s in layout.sections
            ]
            if layout.put(*kept) == layout:
                if refusals.oversize(step.skill, layout.skill, step.settings.max_skill_tokens):
                    return Draft(None, TOO_LONG, cause=Cause.TOO_LONG)
                return Draft(None, faults[0])
            layout = layout.put(*kept)
        if layout.skill == step.skill:
            return Draft(None, "every example would have quoted a bank task")
        return Draft(layout.skill, summary, forecast=summary)


def _room(examples: Sequence[Example]) -> int:
    return SECTION_TOKENS - sum(count_tokens(str(example)) for example in examples)


def _lines(example: Example) -> set[str]:
    return set(str(example).splitlines())


def _refused(example: Example, faults: Sequence[str]) -> bool:
    return any(fault.endswith(tuple(_lines(example))) for fault in faults)


def _overlap(text: str, other: str) -> int:
    return len(set(words(text)) & set(words(other)))
