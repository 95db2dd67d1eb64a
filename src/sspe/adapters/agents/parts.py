"""What a Python agent gets of a skill with several parts."""

from collections.abc import Iterator, Mapping
from typing import Any

from sspe.core.data import Execution
from sspe.core.skill import Skill


class Parts(Mapping[str, str]):
    """Name to text. It notes what is read, so that an edit elsewhere needs no new execution."""

    def __init__(self, skill: Skill) -> None:
        self._skill = skill
        self._read: set[str] = set()

    def __getitem__(self, name: str) -> str:
        if name not in self:
            raise KeyError(f"the skill has no part {name!r}, only {', '.join(self)}")
        self._read.add(name)
        return self._skill.parts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._skill.parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._skill.parts)

    def __len__(self) -> int:
        return len(self._skill.parts)

    def __str__(self) -> str:
        self._read.update(self)
        return self._skill.render()

    def __repr__(self) -> str:
        return f"<the parts {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """What is read of a copy cannot be noted, so copying reads everything."""
        return dict, (dict(self),)

    def noted(self, execution: Execution) -> Execution:
        """With the parts that were read, or said to be. An agent that tells nothing read all."""
        read = self._read.union(execution.read or ())
        is_silent = not read and execution.read is None
        names = tuple(name for name in self if name in read or name in execution.part_traces)
        whole = is_silent or len(names) == len(self)
        return execution.model_copy(update={"read": None if whole else names})
