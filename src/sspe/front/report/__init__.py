"""`sspe report`: one HTML page, made from the journal alone. It has no script and loads nothing."""

from typing import Any

import jinja2

from sspe import __version__
from sspe.core.data import percent
from sspe.core.errors import redact, secrets
from sspe.front.report.overview import answer, audit_grid, capabilities, still_failing
from sspe.front.report.reading import Reading
from sspe.front.report.steps import diff_lines, step_views
from sspe.front.wording import dollars, printable
from sspe.store.folder import Run


def render(run: Run) -> str:
    reading, hidden = Reading(run), secrets()

    def as_shown(value: Any) -> Any:
        """Escaping follows. Markup from a macro is a subclass, and has been through this."""
        return printable(redact(value, hidden)) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sspe.front", "report"),
        autoescape=True,
        finalize=as_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "number": "{:,}".format,
        "points": lambda share: signed(round(100 * share)),
        "signed": signed,
        "dollars": dollars,
    }
    return environment.get_template("page.jinja").render(
        version=__version__,
        run=reading,
        answer=answer(reading),
        grid=audit_grid(reading),
        steps=step_views(reading),
        capabilities=capabilities(reading),
        failing=still_failing(reading),
        overall_diff=diff_lines(reading.skill(reading.entries[0].skill), reading.current, 400),
    )


def signed(number: int) -> str:
    return f"{number:+}".replace("-", "\u2212") if number else "0"
