"""Put one of the methods' prompts to the evolution model."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel

from sspe.methods.step import Step
from sspe.runtime.calls import read_json
from sspe.runtime.prompts import render

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


async def ask(
    step: Step,
    template: str,
    read: Callable[[str], T],
    schema: dict[str, Any] | None = None,
    **values: Any,
) -> T | None:
    def prompt(room: int) -> str:
        shared = {"room": room, "skill": step.skill, "settings": step.settings}
        return render("sspe.methods", template, **shared | values)

    return await step.calls.ask(template.rpartition("/")[2], prompt, read, schema=schema)


async def ask_json(step: Step, template: str, shape: type[M], **values: Any) -> M | None:
    return await ask(step, template, read_json(shape), _schema(shape), **values)


@cache
def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema()
