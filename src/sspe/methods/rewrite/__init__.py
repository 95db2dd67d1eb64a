"""The paper's operators: the model writes the revision, and every other operator's text."""

from sspe.methods.gates.base import Policy
from sspe.methods.operators import Operators
from sspe.methods.rewrite.analyst import ModelAnalyst
from sspe.methods.rewrite.archivist import ModelArchivist, ModelReviewer
from sspe.methods.rewrite.writer import ModelWriter
from sspe.methods.step import Step


def rewrite_operators(step: Step, policy: Policy) -> Operators:
    return Operators(
        ModelAnalyst(step, policy),
        ModelArchivist(step),
        ModelReviewer(step),
        ModelWriter(step, policy),
    )
