"""Recent stream tasks with their answers: the guided writer's form of momentum."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from sspe.core.data import Episode
from sspe.methods.guided.layout import one_line
from sspe.methods.operators import Analysis, Filed, own_diagnosis
from sspe.methods.step import Step

INPUT_LENGTH, ANSWER_LENGTH = 600, 400
LESSONS_EACH, CAPABILITIES_WITH_LESSONS = 24, 8


class Lesson(BaseModel):
    input: str
    answer: str
    passed: bool


class Lessons:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.headings: dict[str, str] = dict(step.state.get("headings", {}))  # by capability
        self.by_capability = {
            handle: list(map(Lesson.model_validate, lessons))
            for handle, lessons in step.state.get("lessons", {}).items()
        }

    async def diagnose(self, episodes: Sequence[Episode], filed: Filed) -> Analysis:
        lessons = self.by_capability
        for episode in (*(e for e in self.step.episodes if e.passed), *episodes):
            task, handle = episode.task, filed.get(episode.task.identity)
            answer = next(iter(task.answers), episode.outcome.execution.output * episode.passed)
            if handle and 0 < len(answer.strip()) <= ANSWER_LENGTH:
                text = one_line(task.text, INPUT_LENGTH)
                answer = "\n".join(filter(str.strip, answer.strip().splitlines()))
                earlier = [lesson for lesson in lessons.pop(handle, []) if lesson.input != text]
                latest = Lesson(input=text, answer=answer, passed=episode.passed)
                lessons[handle] = [*earlier, latest][-LESSONS_EACH:]
        self.by_capability = dict(list(lessons.items())[-CAPABILITIES_WITH_LESSONS:])
        return Analysis({e.task.identity: own_diagnosis(e) for e in episodes if not e.passed})

    def state(self, *, committed: bool) -> dict[str, Any]:
        lessons = {h: [x.model_dump() for x in each] for h, each in self.by_capability.items()}
        return {"lessons": lessons, "headings": self.headings}
