"""Write docs/commands.md from the command's own definitions: python docs/make_commands.py"""

from dataclasses import fields
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

from sspe.core.events import Event
from sspe.front.cli import app
from sspe.front.cli.frame import usage
from sspe.readers.tasks import names, times
from sspe.research.study.results import BenchResult
from sspe.session.check.results import CheckResult
from sspe.session.forget import Forgotten
from sspe.session.history.blame import Blame
from sspe.session.history.log import Logged
from sspe.session.results import Estimate, Evaluation, Evolution, Fix
from sspe.session.settings import OPTIONS
from sspe.session.status import Status
from sspe.store.export import Exported

COMMAND = typer.main.get_command(app)
CONTEXT = typer.Context(COMMAND)
EVERYWHERE = ("as_json", "debug", "verbose")
HEAD = """\
# Commands

<!-- Generated. To update it, run: python docs/make_commands.py -->

Every command takes `--json` (standard output is only JSON), `--debug` (show tracebacks) and
`--help`. Those that take steps have `--verbose` (tell each step in full).
`sspe --install-completion` sets up completion for your shell.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | `check` found a regression, or `fix` did not fix |
| 2 | Bad input or usage |
| 3 | A model, agent, scorer or the disk is unavailable |
| 4 | A budget was reached |
| 130 | Interrupted |

After 3, 4 and 130, the same command resumes the run.
"""
SHARED = """\
## Shared options

These can also stand in `sspe.toml`, as in `batch_size = 4`, beside `tasks`, `skill` and `run`.
A flag wins. A run remembers its options: a *fixed* one cannot change, a change of a *kept* one is
named, and *once* applies to one command only.
"""
JSON = """\
## JSON fields

The [Python calls](python.md) return objects with the same fields, and that page explains the less
obvious ones. After an error, the JSON has `error` and `exit_status`.
"""
RESULTS = {
    "`fix`": Fix,
    "`evolve`": Evolution,
    "`--dry-run`": Estimate,
    "`eval`": Evaluation,
    "`check`": CheckResult,
    "`status`": Status,
    "`rollback`, and each of `log`'s `entries`": Logged,
    "`blame`": Blame,
    "`export`": Exported,
    "`forget`": Forgotten,
    "`bench`": BenchResult,
}
COLUMNS = {
    "`input`": names.INPUT[1:],
    "`input`, failing those": names.OTHER_INPUT,
    "`expected`": names.EXPECTED[1:],
    "`expected`, failing those": names.OTHER_EXPECTED,
    "The reply in a log, and otherwise `expected`": [
        name for name in names.REPLY if name not in names.LOGGED_REPLY
    ],
    "A logged reply": names.LOGGED_REPLY,
    "`timestamp`": times.COLUMNS[1:],
}


def reference():
    lines, shared = [HEAD], {}
    for name, command in COMMAND.commands.items():
        own = [p for p in command.params if p.name not in EVERYWHERE and not _is_shared(p)]
        arguments = [_usage(p) for p in own if p.param_type_name == "argument"]
        lines += [f"## sspe {name}\n", f"```\nsspe {' '.join([name, *arguments])} [OPTIONS]\n```\n"]
        lines.append(_prose(command.help) + "\n")
        if own:
            lines += ["| Argument or option | Meaning |", "|---|---|"]
            lines += [*(_row(f"`{_usage(p)}`", _meaning(p)) for p in own), ""]
        if taken := [p for p in command.params if _is_shared(p)]:
            shared |= {p.name: p for p in taken}
            lines.append(f"[Shared options](#shared-options): {_summary(taken)}.\n")
    lines.append(SHARED)
    for section, members in _sections().items():
        lines += [
            f"### {section.capitalize()}\n",
            "| Option | Meaning | In a run |",
            "|---|---|---|",
        ]
        for option in (shared[name] for name in members if name in shared):
            memory = OPTIONS[option.name].metadata["memory"]
            lines.append(_row(f"`{_usage(option)}`", _meaning(option), memory))
        lines.append("")
    return "\n".join([*lines, *_json_fields(), *_events(), *_column_names()])


def _json_fields():
    yield from (JSON, "| In | Fields |", "|---|---|")
    for command, result in RESULTS.items():
        yield _row(command, _listed(_fields(result)))
        nested = {}
        for path, model in _nested(result):
            nested.setdefault(model, []).append(path)
        for model, paths in nested.items():
            yield _row(f"- in {_listed(paths)}", _listed(_fields(model)))
    yield ""


def _fields(model):
    return {name: field for name, field in model.model_fields.items() if not field.exclude}


def _nested(model, prefix=""):
    for name, field in _fields(model).items():
        for inner in _models(field.annotation):
            yield prefix + name, inner
            yield from _nested(inner, f"{prefix}{name}.")


def _models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models(argument)]


def _events():
    yield from ("## Events\n", "| Event | Fields |", "|---|---|")
    for event in get_args(Event):
        yield _row(f"`{event.__name__}`", _listed(field.name for field in fields(event)))
    yield ""


def _column_names():
    yield "## Column names\n\nIn a [task file](tasks.md), these match in any case.\n"
    yield from ("| Read as | Also called |", "|---|---|")
    for meaning, known in COLUMNS.items():
        joined = {name.replace("_", "") for name in known if "_" in name}
        yield _row(meaning, _listed(name for name in known if name not in joined))
    yield ""


def _listed(words):
    return ", ".join(f"`{word}`" for word in words)


def _sections():
    sections = {}
    for name, field in OPTIONS.items():
        sections.setdefault(field.metadata["section"], []).append(name)
    del sections["internal"]
    return sections


def _is_shared(parameter):
    """A command may have an option of its own under a shared option's name."""
    field = OPTIONS.get(parameter.name)
    return bool(field) and (parameter.help or "").startswith(field.metadata["help"])


def _summary(taken):
    flags, parts = {p.name: p.opts[0] for p in taken}, []
    for section, members in _sections().items():
        if all(name in flags for name in members):
            parts.append(f"all under [{section.capitalize()}](#{section})")
        else:
            parts += [f"`{flags[name]}`" for name in members if name in flags]
    return ", ".join(parts)


def _usage(parameter):
    return usage(parameter, CONTEXT)


def _meaning(parameter):
    default = f" Default: `{parameter.default}`." if parameter.default else ""
    return _prose(parameter.help or "") + default


def _prose(text):
    return " ".join(text.split()).replace("<", "&lt;")


def _row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference(), encoding="utf-8")
