"""What people's feedback on a reply comes to."""

from collections.abc import Sequence

from sspe.core.data import Feedback, Score


def verdict(feedback: Sequence[Feedback]) -> Score | None:
    """The recorded reply's score. The latest stance decides; None if nobody took one."""
    stances = [one for one in feedback if one.correction or one.liked is not None]
    if not stances:
        return None
    if stances[-1].liked and not stances[-1].correction:
        return Score(hard=True)
    corrections = [f"The user corrected it: {one.correction}" for one in feedback if one.correction]
    comments = [f"The user said: {one.comment}" for one in feedback if one.comment]
    return Score(hard=False, feedback="\n".join(corrections[-1:] + comments[-3:]))
