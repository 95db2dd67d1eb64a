"""All that a method of your own may import. See docs/research.md."""

from sspe.core.entries import Attempt, Findings
from sspe.core.rules import strict_gain
from sspe.methods.gates.paper import Check, PaperGate
from sspe.methods.step import Step, Update

__all__ = ["Attempt", "Check", "Findings", "PaperGate", "Step", "Update", "strict_gain"]
