"""The embedded model's replies in one run, played back without the model."""

import json
from pathlib import Path
from typing import Any

from sspe.core.data import digest
from sspe.core.errors import InputError
from sspe.core.protocols import Reply, Request

SUFFIX = ".recording"
NOTICE = (
    "This is a recording of one real run of the embedded model, so the dates and the run's length "
    "are the replay's. A command that runs more tasks needs --model local."
)


def is_recording(spec: Any) -> bool:
    return isinstance(spec, str) and spec.startswith("local:") and spec.endswith(SUFFIX)


def request_key(request: Request) -> str:
    return digest(request.model_dump_json(exclude_defaults=True))


class Recording:
    """Answers from a file with a line for each request: its key, and the reply in JSON."""

    name = "a recording of the embedded model"

    def __init__(self, path: Path) -> None:
        try:
            lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
            self._replies = {key: Reply.model_validate(reply) for key, reply in lines}
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{path} is no recording. Run sspe demo --replay anew.") from error

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    async def complete(self, request: Request) -> Reply:
        if reply := self._replies.get(request_key(request)):
            return reply
        raise InputError(
            "The recording has no reply to this request: it holds only the demo, with its default "
            "options. Use the real model, with --model local."
        )
