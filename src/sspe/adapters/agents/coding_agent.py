"""Claude Code or Codex as the agent, each run in a folder of its own."""

from sspe.adapters.agents.workspace import Workspace
from sspe.adapters.clients import Client
from sspe.adapters.clients.transcript import Transcript
from sspe.core.data import Execution, as_text, digest
from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, ignore
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Assignment
from sspe.store.skill_files import write_skill

# Inside the folder, where reading needs no permission. Hidden, so it is no produced file.
SKILL_FOLDER = ".skill"


class ClientAgent:
    def __init__(self, spec: str, settings: AdapterOptions) -> None:
        self.client = Client(spec, settings)
        self.emit: Listener = ignore
        self.fingerprint = digest(
            spec,
            sorted(settings.allow_tools or ()),
            settings.reasoning_effort,
            settings.agent_version,
            settings.timeout,
        )
        self._warnings = [self.client.billing_warning("agent")]
        if self.client.kind == "codex" and settings.allow_tools:
            self._warnings.append("--allow-tools has no effect on Codex: its sandbox decides.")

    async def run(self, assignment: Assignment) -> Execution:
        while self._warnings:
            if warning := self._warnings.pop():
                self.emit(Notice(warning))
        skill = assignment.skill
        # The body is handed over, because a client loads an installed skill only if it triggers.
        text = skill.body.strip() and f"Follow this skill.\n\n{skill.body.strip()}"
        with Workspace(assignment) as task:
            if len(skill.files) > 1 or skill.binaries:
                write_skill(skill, task.folder / SKILL_FOLDER)
                text += f"\n\nThe paths of the skill's own files are relative to {SKILL_FOLDER}/."
            session = await self.client.run(_prompt(assignment), task.folder, text)
            return Execution(
                output=session.answer,
                trace=session.steps,
                files=task.produced(),
                usage=session.usage,
                failure=_failure(session),
                crashed=session.crashed and not session.too_long,
            )


def _prompt(assignment: Assignment) -> str:
    given = assignment.input
    if not isinstance(given, str) and any(message.images for message in given):
        raise InputError("A coding agent takes images as files. Name them under `files`.")
    parts = [given] if isinstance(given, str) else list(map(str, given))
    parts += [f"{name}: {as_text(value)}" for name, value in assignment.metadata.items()]
    if assignment.files:
        names = "\n".join(file.name for file in assignment.files)
        parts.append(f"The task's files, in the current folder:\n{names}")
    return "\n\n".join(parts)


def _failure(session: Transcript) -> str:
    if session.too_long:
        return "The task does not fit the model's context."
    if session.error:
        return f"The agent crashed. {session.error[:2000]}"
    if session.cut_off:
        return "The reply was cut off at its length limit."
    return session.limit and f"The agent was stopped. {session.limit}"
