"""Operators for a small model, which can choose but cannot write. The host does the writing."""

from sspe.methods.gates.base import Policy
from sspe.methods.guided.lessons import Lessons
from sspe.methods.guided.sorting import Sorter
from sspe.methods.guided.writer import GuidedReviewer, GuidedWriter
from sspe.methods.operators import Operators
from sspe.methods.step import Step


def guided_operators(step: Step, policy: Policy) -> Operators:
    lessons = Lessons(step)
    return Operators(
        lessons, Sorter(step, lessons), GuidedReviewer(step), GuidedWriter(step, lessons)
    )
