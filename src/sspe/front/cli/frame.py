"""What every command shares: options made from `Settings`, --json, --debug, and exit statuses."""

import inspect
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from sspe.core.errors import BudgetReached, InputError, SspeError
from sspe.core.options import flag
from sspe.session.settings import OPTIONS, make_settings, read_config

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal

Command = TypeVar("Command", bound=Callable[..., Any])
INTERRUPTED = 130
FIRST_DAY = ("demo", "fix", "evolve", "export", "check")
MAIN_OPTIONS = {
    "evolve": ("run", "skill", "model", "agent", "scorer", "guidance", "max-cost", "dry-run"),
    "fix": ("input", "expected", "feedback", "guard", "skill", "model", "agent", "write"),
    "check": ("model", "agent", "scorer", "run", "strict", "repair", "new-executor", "markdown"),
}
SHARED = "More"  # marks an option that is not the command's own
METAVARS = {"str": "TEXT", "int": "N", "int range": "N", "float": "NUMBER", "path": "PATH"}


def takes(*wanted: str) -> Callable[[Command], Command]:
    """Give a command these sections of `Settings`, or single options, as its `options`."""

    def mark(command: Command) -> Command:
        names = [n for n, f in OPTIONS.items() if n in wanted or f.metadata["section"] in wanted]
        command.option_names = names  # type: ignore[attr-defined]
        return command

    return mark


def register(app: typer.Typer, *commands: Callable[..., Any]) -> None:
    """A command takes `terminal`, and `options` if marked. It may return an exit status."""
    for command in commands:
        app.command(command.__name__.rstrip("_"), cls=MainOptionsFirst)(_framed(command))


class FirstDayFirst(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = {name: (name, c.get_short_help_str(200)) for name, c in self.commands.items()}
        _write_sections(formatter, rows, FIRST_DAY, "commands")


class MainOptionsFirst(TyperCommand):
    """Unless MAIN_OPTIONS names them, the main options are the command's own."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(usage(p, ctx) for p in self.params if _is_argument(p)), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        params: dict[str, Any] = {p.opts[0].lstrip("-"): p for p in self.get_params(ctx)}
        rows = {
            name: (usage(p, ctx), p.help + (f" Default: {p.default}." if p.default else ""))
            for name, p in params.items()
        }
        own = [n for n, p in params.items() if p.rich_help_panel != SHARED and n != "help"]
        arguments = [name for name in own if _is_argument(params[name])]
        chosen = MAIN_OPTIONS.get(self.name or "")
        _write_sections(formatter, rows, [*arguments, *chosen] if chosen else own, "options")


def usage(parameter: Any, ctx: Any) -> str:
    """Return an argument or option as it is typed, with no Python type."""
    if _is_argument(parameter):
        name = parameter.metavar or parameter.name.upper()
        return str(name if parameter.required or name.startswith("[") else f"[{name}]")
    flags, _, kind = parameter.get_help_record(ctx)[0].removesuffix(">").partition(" <")
    kind = kind.removeprefix("list[").removesuffix("]")
    return f"{flags} {METAVARS.get(kind, kind)}".strip()


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _write_sections(formatter: Any, rows: dict[str, Any], main: Sequence[str], noun: str) -> None:
    with formatter.section(f"Main {noun}"):
        formatter.write_dl([rows[name] for name in main])
    with formatter.section(f"More {noun}"):
        formatter.write_dl([row for name, row in rows.items() if name not in main])


def _framed(command: Callable[..., Any]) -> Callable[..., None]:
    names: list[str] = getattr(command, "option_names", [])
    configured: tuple[str, ...] = getattr(command, "from_config", ())
    reads_config = (names or configured) and not getattr(command, "ignores_config", False)
    own = inspect.signature(command).parameters

    def framed(*, as_json: bool, debug: bool, verbose: bool = False, **values: Any) -> None:
        from sspe.front.cli.terminal import Terminal

        terminal = Terminal(as_json=as_json, verbose=verbose)

        def call() -> int | None:
            config = _config() if reads_config else {}
            given = {name: values.pop(name) for name in names}
            for name in configured:
                values[name] = values[name] or config.get(name)
            if "options" in own:
                chosen = {
                    name: value for name, value in given.items() if value not in (None, [], ())
                }
                values["options"] = {n: v for n, v in config.items() if n in names} | chosen
            # A user's agent may print. With --json, standard output is only ours.
            with terminal, redirect_stdout(sys.stderr):
                return command(terminal=terminal, **values)  # type: ignore[no-any-return]

        raise typer.Exit(_status(call, terminal, debug=debug or "--debug" in sys.argv))

    parameters = [
        *(
            p.replace(kind=p.KEYWORD_ONLY)
            for n, p in own.items()
            if n not in ("terminal", "options")
        ),
        *map(_parameter, names),
        _keyword("as_json", bool, "--json", "Print only JSON.", default=False),
        _keyword("debug", bool, "--debug", "Show tracebacks.", default=False),
    ]
    if "gate" in names:  # it takes steps
        about = "Tell each step in full."
        parameters.append(_keyword("verbose", bool, "--verbose -v", about, default=False))
    framed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    framed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    framed.__doc__ = command.__doc__
    return framed


def from_config(*names: str) -> Callable[[Command], Command]:
    """Let sspe.toml supply the command's own `files` (there called tasks), `skill` or `run`."""

    def mark(command: Command) -> Command:
        command.from_config = names  # type: ignore[attr-defined]
        return command

    return mark


def _config() -> dict[str, Any]:
    from pydantic import TypeAdapter, ValidationError

    config = read_config()
    tasks, skill, run = (config.pop(name, None) for name in ("tasks", "skill", "run"))
    files = [tasks] if isinstance(tasks, str) else tasks or []
    paths = tuple[list[str], str | list[str] | dict[str, str] | None, str | None]
    try:
        make_settings(config)
        if files or skill or run:
            TypeAdapter(paths).validate_python((files, skill, run))
    except ValidationError as error:
        raise InputError("In sspe.toml: tasks, skill and run must be paths in quotes.") from error
    except InputError as error:
        raise InputError(f"In sspe.toml: {error}") from error
    return config | {"files": files, "skill": skill, "run": run}


def _status(call: Callable[[], int | None], terminal: "Terminal", *, debug: bool) -> int:
    try:
        return call() or 0
    except KeyboardInterrupt:
        return terminal.fail("Interrupted. With --run, the same command resumes.", INTERRUPTED)
    except BrokenPipeError:
        return 0  # the reader has seen enough, as with `| head`
    except Exception as error:
        if debug:
            import traceback

            terminal.note(traceback.format_exc())
        if isinstance(error, SspeError):
            return terminal.fail(
                f"{error}{_command_to_go_on(error)}", error.exit_status, error.so_far
            )
        if isinstance(error, OSError):
            return terminal.fail(
                f"{error}. Check the path, its permissions and the disk's free space.", 2
            )
        # Not status 1, which says that `check` found a regression.
        return terminal.fail(f"Unexpected {type(error).__name__}: {error}. --debug shows where.", 2)


def _command_to_go_on(error: SspeError) -> str:
    """After a cap: the command as it was typed, with a higher one."""
    if not (isinstance(error, BudgetReached) and error.higher_cap):
        return ""
    name, value = error.higher_cap.split()
    words = [
        word for before, word in pairwise(sys.argv) if name not in (before, word.partition("=")[0])
    ]
    return f"\n  {shlex.join(['sspe', *words, name, value])}"


def _parameter(name: str) -> inspect.Parameter:
    """Every option defaults to None, so that a run can tell which ones were given."""
    field = OPTIONS[name]
    shown = "" if field.default in (None, "", False) else f" Default: {field.default}."
    return _keyword(name, field.type | None, flag(name), field.metadata["help"] + shown, None)  # type: ignore[operator]


def _keyword(name: str, kind: Any, flags: str, about: str, default: Any) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(*flags.split(), help=about, rich_help_panel=SHARED)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default
    )
