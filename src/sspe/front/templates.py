"""The Jinja environment of the report and of the served page."""

from datetime import datetime
from functools import cache
from typing import Any

import jinja2

from sspe.core.secrets import redact
from sspe.core.text import counted, dollars, percent
from sspe.front.wording import printable


@cache
def environment(folder: str, *hidden: str) -> jinja2.Environment:
    """Return one that escapes all text, and hides these secrets."""

    def as_shown(value: Any) -> Any:
        """Escaping follows. Markup from a macro is a subclass, and has been through this."""
        if type(value) is not str:
            return value
        return printable(redact(value, [*hidden]).replace("\r\n", "\n"))

    made = jinja2.Environment(
        loader=jinja2.PackageLoader("sspe.front", folder),
        autoescape=True,
        finalize=as_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {
        "percent": percent,
        "number": "{:,}".format,
        "counted": counted,
        "points": lambda share: f"{round(100 * share):+}".replace("-", "\u2212").replace("+0", "0"),
        "dollars": dollars,
        "date": lambda time: f"{datetime.fromtimestamp(time).astimezone():%Y-%m-%d %H:%M %Z}",
    }
    return made
