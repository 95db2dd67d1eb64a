"""Run the demo on the embedded model, and record it for --replay: python measure/record_demo.py

Record again when a change makes the demo ask something new. Delete the old recording first if the
model or its serving has changed: otherwise the replies that it holds are not asked for again.
"""

import json
import tempfile

import sspe
from sspe.adapters.models.embedded import EmbeddedModel
from sspe.adapters.models.recording import request_key
from sspe.core.protocols import Reply
from sspe.front.cli.demo import DEMO_TASKS, RECORDING

lines = RECORDING.read_text(encoding="utf-8").splitlines() if RECORDING.exists() else []
known, used = dict(map(json.loads, lines)), {}
complete = EmbeddedModel.complete


async def recorded(self, request):
    key = request_key(request)
    reply = Reply.model_validate(known[key]) if key in known else await complete(self, request)
    used[key] = reply.model_dump(mode="json", exclude_defaults=True)
    return reply


def show(event):
    if isinstance(event, sspe.StepFinished):
        print(event.text)


EmbeddedModel.complete = recorded
with tempfile.TemporaryDirectory() as folder:
    print(sspe.evolve(DEMO_TASKS, run=folder, on_event=show).held_out)
RECORDING.write_text("".join(json.dumps(x) + "\n" for x in sorted(used.items())), encoding="utf-8")
