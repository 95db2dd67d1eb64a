"""`sspe report`: one HTML page, made from the journal alone. It loads nothing.

The templates write what is read first. The script draws diffs and tasks on request, from the
JSON that `details` makes.
"""

import base64
import hashlib
import re
from datetime import datetime
from importlib.resources import files
from typing import Any

import jinja2

from sspe import __version__
from sspe.adapters.models.recording import NOTICE, is_recording
from sspe.core.costs import MEASURES
from sspe.core.data import counted, percent
from sspe.core.entries import Cause
from sspe.core.secrets import redact, secrets
from sspe.front.report.answer import answer
from sspe.front.report.charts import charts
from sspe.front.report.details import LIMITS, Details, Limits
from sspe.front.report.reading import Reading
from sspe.front.report.spending import spending
from sspe.front.report.steps import step_views
from sspe.front.report.timeline import Timeline
from sspe.front.wording import dollars, printable
from sspe.store.folder import Run

# The method gives its reasons in the paper's terms.
MEANINGS = {
    "bank": "A bank is the tasks set aside to test one capability.",
    "projection": "A projection is a repair of a revision.",
    "candidate": "A candidate is a revision of the skill.",
    "capsule": "A capsule is the run's notes on one capability.",
}
UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


def render(run: Run, *, full: bool = False) -> str:
    """A `full` page leaves nothing out."""
    reading, hidden = Reading(run), secrets()
    limits = Limits() if full else LIMITS
    timeline = Timeline(reading)
    steps = step_views(reading, timeline)
    listed = steps[-(limits.steps or len(steps)) :]
    found = answer(reading, timeline, steps)
    details = Details(reading, timeline, found, listed, limits)
    script = files(__name__).joinpath("page.js").read_text(encoding="utf-8")
    page = _environment(hidden).get_template("page.jinja")
    return page.render(
        version=__version__,
        banner=NOTICE if is_recording(reading.settings.get("model")) else "",
        run=reading,
        answer=found,
        spending=spending(reading),
        charts=charts(reading, timeline, found, listed),
        steps=listed,
        details=details,
        data=details.as_json(hidden),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _environment(hidden: list[str]) -> jinja2.Environment:
    def as_shown(value: Any) -> Any:
        """Escaping follows. Markup from a macro is a subclass, and has been through this."""
        if type(value) is not str:
            return value
        return printable(redact(value, hidden).replace("\r\n", "\n"))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sspe.front", "report"),
        autoescape=True,
        finalize=as_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"Cause": Cause, "MEASURES": MEASURES}
    environment.filters |= {
        "percent": percent,
        "number": "{:,}".format,
        "counted": counted,
        "points": lambda share: _signed(round(100 * share)),
        "dollars": dollars,
        "date": lambda time: f"{datetime.fromtimestamp(time).astimezone():%Y-%m-%d %H:%M %Z}",
        "duration": _duration,
        "meanings": _meanings,
    }
    return environment


def _signed(number: int) -> str:
    return f"{number:+}".replace("-", "\u2212") if number else "0"


def _duration(seconds: float) -> str:
    left, said = round(seconds), list[str]()
    for unit, size in UNITS.items():
        whole, left = divmod(left, size)
        said += [f"{whole} {unit}"] * bool(whole or said)
    return " ".join(said[:2]) or "under 1 s"


def _meanings(text: str) -> str:
    return " ".join(said for term, said in MEANINGS.items() if re.search(rf"\b{term}s?\b", text))
