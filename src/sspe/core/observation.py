"""What the world says about a task. A later observation adds to or supersedes an earlier one."""

from sspe.core.data import Record, Recorded, Task, digest

REPORTED = "(reported)"


class Observation(Record):
    task: Task  # `task.recorded` is what happened, with any feedback on it
    time: float | None = None  # when the run heard of it, in seconds since 1970
    source: str = REPORTED  # or a file's path from the run's folder; empty for Python's own data


def superseded(earlier: Task, later: Task) -> Task:
    """Two sayings about one input as one task. What the later leaves unsaid stays."""
    answered = later.expected is not None or later.expectations
    kept = ["group"] if answered else ["group", "expected", "expectations"]
    kept += [name for name in ("scorer", "metadata", "time") if not getattr(later, name)]
    recorded = _recorded(earlier.recorded, later.recorded, answered=bool(answered))
    return revised(later, recorded=recorded, **{name: getattr(earlier, name) for name in kept})


def revised(task: Task, **fields: object) -> Task:
    """Unlike `model_copy`, this does not carry over the cached version."""
    return Task.model_construct(**{n: getattr(task, n) for n in Task.model_fields} | fields)


def claim(task: Task) -> str:
    """Equal for two sayings about one input that would teach the same."""
    recorded = task.recorded
    return digest(task.version, recorded and recorded.model_dump(include={"score", "feedback"}))


def _recorded(old: Recorded | None, new: Recorded | None, *, answered: bool) -> Recorded | None:
    if old is None or new is None:
        return new
    if old.execution.output != new.execution.output:  # feedback is about one reply
        return new if answered or new.score or new.feedback else old
    feedback = tuple(dict.fromkeys([*old.feedback, *new.feedback]))
    score = new.score or (None if answered or feedback != old.feedback else old.score)
    return new.model_copy(update={"feedback": feedback, "score": score})
