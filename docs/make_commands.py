"""Write docs/commands.md from the command's own definitions: python docs/make_commands.py"""

from pathlib import Path

import typer

from sspe.front.cli import app
from sspe.session.settings import OPTIONS

COMMAND = typer.main.get_command(app)
CONTEXT = typer.Context(COMMAND)
EVERYWHERE = ("as_json", "debug")
HEAD = """\
# Commands

<!-- Generated. To update it, run: python docs/make_commands.py -->

Every command takes `--json` (standard output is only JSON), `--debug` (show tracebacks) and
`--help`. `sspe --install-completion` sets up completion for your shell.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | `check` found a regression |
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
    for section, names in _sections().items():
        lines += [
            f"### {section.capitalize()}\n",
            "| Option | Meaning | In a run |",
            "|---|---|---|",
        ]
        for option in (shared[name] for name in names if name in shared):
            memory = OPTIONS[option.name].metadata["memory"]
            lines.append(_row(f"`{_usage(option)}`", _meaning(option), memory))
        lines.append("")
    return "\n".join(lines)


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
    for section, names in _sections().items():
        if all(name in flags for name in names):
            parts.append(f"all under [{section.capitalize()}](#{section})")
        else:
            parts += [f"`{flags[name]}`" for name in names if name in flags]
    return ", ".join(parts)


def _usage(parameter):
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
        return name if parameter.required or name.startswith("[") else f"[{name}]"
    return parameter.get_help_record(CONTEXT)[0]


def _meaning(parameter):
    default = f" Default: `{parameter.default}`." if parameter.default else ""
    return _prose(parameter.help or "") + default


def _prose(text):
    return " ".join(text.split()).replace("<", "&lt;")


def _row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference(), encoding="utf-8")
