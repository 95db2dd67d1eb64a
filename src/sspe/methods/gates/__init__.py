"""Gates, by the names that users give them."""

from collections.abc import Callable

from sspe.methods.gates.base import Gate
from sspe.methods.gates.careful import Careful
from sspe.methods.gates.paper import Paper
from sspe.methods.memory import Memory
from sspe.methods.step import Step

GATES: dict[str, Callable[[Step, Memory], Gate]] = {"careful": Careful, "paper": Paper}
