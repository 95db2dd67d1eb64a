"""A command as a model: the prompt on standard input, the reply on standard output."""

from sspe.core.errors import InputError, Transient
from sspe.core.protocols import Reply, Request
from sspe.runtime.processes import command_fingerprint, parse_command, run_command


def plain_prompt(request: Request, model: str) -> str:
    """The whole request as one text, for models that take nothing else."""
    if request.tools or any(message.images for message in request.messages):
        raise InputError(
            f"{model} takes text only, and this task has tools or images. Use --executor."
        )
    if [message.role for message in request.messages] in (["user"], ["system", "user"]):
        return "\n\n".join(message.content for message in request.messages)
    return "\n\n".join(map(str, request.messages))


class CommandModel:
    def __init__(self, command: str, timeout: float) -> None:
        self.name = f"cmd:{command}"
        self.words = parse_command(command)
        self.fingerprint = command_fingerprint(command)
        self.timeout = timeout

    async def complete(self, request: Request) -> Reply:
        prompt = plain_prompt(request, self.name)
        finished = await run_command(self.words, prompt, timeout=self.timeout)
        if finished.problem:
            raise Transient(f"The model {self.name} failed. {finished.problem}")
        return Reply(text=finished.stdout)
