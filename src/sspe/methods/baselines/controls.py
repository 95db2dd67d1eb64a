"""Two controls that need no evolution model."""

from sspe.core.data import Episode
from sspe.core.text import clip
from sspe.methods.baselines.common import findings, unchecked
from sspe.methods.operators import TOO_LONG
from sspe.methods.step import Step, Update

HEADING = "Examples:"
INPUT_LENGTH, ANSWER_LENGTH = 600, 300  # characters


class Static:
    """The starting skill, held fixed."""

    needs_model = False

    async def step(self, step: Step) -> Update:
        return Update(step.skill, findings=findings(step, "the skill is held fixed"))


class AppendFailures:
    """Append every failed task with its answer, until the size cap is reached."""

    needs_model = False

    async def step(self, step: Step) -> Update:
        skill, known = step.skill, step.skill.lines()
        lines = dict.fromkeys(_example(episode) for episode in step.episodes if not episode.passed)
        new, added = [line for line in lines if line not in known], 0
        for line in new:
            heading = "" if HEADING in skill.lines() else f"\n{HEADING}\n"
            longer = skill.revised(f"{skill.body.rstrip()}\n{heading}{line}")
            if longer.tokens <= step.settings.max_skill_tokens:
                skill, added = longer, added + 1
        if not added:
            return Update(skill, findings=findings(step, TOO_LONG if new else "no new failure"))
        attempt = unchecked(step, skill, f"append {added} of {len(new)} failures")
        return Update(skill, findings=findings(step, attempt))


def _example(episode: Episode) -> str:
    task, feedback = episode.task, episode.outcome.score.feedback
    answer = task.answers[0] if task.answers else f"(an earlier attempt failed) {feedback}"
    return " ".join(f"{clip(task.text, INPUT_LENGTH)} -> {clip(answer, ANSWER_LENGTH)}".split())
