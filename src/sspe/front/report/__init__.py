"""`sspe report`: one HTML page, made from the journal alone. It loads nothing.

The templates write what is read first. The script draws diffs and tasks on request, from the
JSON that `details` makes.
"""

import base64
import hashlib
from importlib.resources import files

from sspe import __version__
from sspe.adapters.models.recording import NOTICE, is_recording
from sspe.core.entries import Cause
from sspe.core.secrets import secrets
from sspe.front.report.answer import Answer
from sspe.front.report.charts import Charts, bound
from sspe.front.report.details import LIMITS, Details, Limits
from sspe.front.report.duration import Duration
from sspe.front.report.reading import Reading
from sspe.front.report.steps import StepView
from sspe.front.report.timeline import Timeline
from sspe.front.templates import environment
from sspe.front.wording import LINE_USES, NOT_NEEDED, caveat
from sspe.session.narration import KINDS, task_costs
from sspe.store.folder import Run

WORDS = {"LINE_USES": LINE_USES, "NOT_NEEDED": NOT_NEEDED, "KINDS": KINDS}
HELPERS = {"Cause": Cause, "bound": bound, "caveat": caveat, "task_costs": task_costs}


def render(run: Run, *, full: bool = False) -> str:
    """A `full` page leaves nothing out."""
    reading, hidden = Reading(run), secrets()
    limits = Limits() if full else LIMITS
    timeline = Timeline(reading)
    steps = [StepView(timeline, entry) for entry in reading.entries[1:]]
    listed = steps[-(limits.steps or len(steps)) :]
    found = Answer(timeline, steps)
    details = Details(timeline, found, listed, limits)
    script = files(__name__).joinpath("page.js").read_text(encoding="utf-8")
    page = environment("report", *hidden).get_template("page.jinja", globals=WORDS | HELPERS)
    return page.render(
        version=__version__,
        banner=NOTICE if is_recording(reading.settings.get("model")) else "",
        run=reading,
        answer=found,
        duration=Duration(reading),
        charts=Charts(timeline, listed),
        all_steps=steps,
        steps=listed,
        details=details,
        data=details.as_json(hidden),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
