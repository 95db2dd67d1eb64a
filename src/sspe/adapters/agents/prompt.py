"""The default agent: one model call with the skill."""

import mimetypes
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

from sspe.adapters.agents.chat_prompts import split_messages, with_marked_roles
from sspe.adapters.models.providers import NO_VISION
from sspe.core import templates
from sspe.core.data import Execution, Image, Message, Task, TaskFile, as_text, digest
from sspe.core.errors import BadField, InputError
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Assignment, Request
from sspe.core.skill import AFTER_THE_ARROW, Skill
from sspe.runtime.retries import RetryingModel

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
INVENTED_EXAMPLE = re.compile(r"\n+(?:## |.* ->)")


def attach(message: Message, files: tuple[TaskFile, ...]) -> Message:
    """Add a task's images and text files to a message."""
    text, images = message.content, list(message.images)
    for file in files:
        try:
            content = Path(file.path).read_bytes()
            if (media_type := mimetypes.guess_type(file.name)[0]) in IMAGE_TYPES:
                images.append(Image(media_type=media_type, base64=b64encode(content).decode()))
            else:
                text += f"\n\nFile {file.name}:\n{content.decode('utf-8-sig')}"
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot give {file.path} to a model ({error}). One model call takes images and "
                "UTF-8 text; other files need your own --agent."
            ) from error
    return message.model_copy(update={"content": text, "images": tuple(images)})


def _filled(skill: Skill, metadata: dict[str, Any]) -> tuple[str, list[Message]]:
    """The system prompt, and the messages of a skill that is a chat, with placeholders filled."""
    texts = skill.instructions
    if len(texts) == 1:
        texts = {name: with_marked_roles(text) for name, text in texts.items()}
    if metadata:
        texts = {name: templates.fill(text, metadata) for name, text in texts.items()}
    return split_messages(skill.render(texts))


def _is_inside(task: str, prompt: str, values: dict[str, Any]) -> bool:
    """Whether placeholders have brought all of a task's input into the prompt."""
    texts = {name: as_text(value) for name, value in values.items()}
    brought = " ".join(f"{n}: {text}" for n, text in texts.items() if text.strip() in prompt)
    return bool(brought) and set(task.split()) <= set(brought.split())


class PromptAgent:
    """Sends the skill and then the task, so that providers can cache the skill."""

    def __init__(
        self,
        model: RetryingModel,
        settings: AdapterOptions,
        *,
        inline: bool,
        max_tokens: int | None,
    ) -> None:
        self.model = model
        self.inline = inline  # small models follow a skill better in the user's message
        self.max_tokens = max_tokens
        options = settings.reasoning_effort, max_tokens, settings.agent_version
        self.fingerprint = digest("prompt", model.fingerprint, *options)

    def check(self, task: Task) -> None:
        """Refuse, before anything is spent, what this model cannot be shown."""
        # A finished task's file may be gone, and is then never needed.
        files = tuple(file for file in task.files if Path(file.path).exists())
        try:
            attached = files and attach(Message(role="user"), files).images
        except InputError as error:
            raise BadField(task.where, "files", error) from error
        if self.inline and (attached or task.images):
            raise BadField(task.where, "files" if attached else "input", NO_VISION)

    async def run(self, assignment: Assignment) -> Execution:
        try:
            request = Request(messages=self._messages(assignment), max_tokens=self.max_tokens)
        except templates.Unfillable as error:  # perhaps a candidate's fault, or one task's
            return Execution(failure=str(error), crashed=True)
        reply = await self.model.complete(request)
        output, failure = reply.text, reply.fault
        continued = self.inline and request.messages[-1].role == "assistant"
        if continued and (invented := INVENTED_EXAMPLE.search(output)):
            output, failure = output[: invented.start()], ""
        return Execution(output=output, usage=reply.usage, failure=failure, seconds=reply.seconds)

    def _messages(self, assignment: Assignment) -> tuple[Message, ...]:
        given, metadata = assignment.input, assignment.metadata
        skill, own = _filled(assignment.skill, metadata)
        *earlier, last = [Message(role="user", content=given)] if isinstance(given, str) else given
        arrow = self.inline and skill.endswith(AFTER_THE_ARROW)
        if own and own[-1].role == "user":
            prompt = own.pop().content
            inside = _is_inside(last.content, prompt, metadata)
            asked = prompt if inside else f"{prompt}\n\n{last.content}"
            last = last.model_copy(update={"content": asked})
        elif not (own or earlier or arrow) and _is_inside(last.content, skill, metadata):
            skill, last = "", last.model_copy(update={"content": skill})
        taken = templates.columns(assignment.skill) if metadata else []
        facts = "".join(f"\n{k}: {as_text(v)}" for k, v in metadata.items() if k not in taken)
        last = attach(last.model_copy(update={"content": last.content + facts}), assignment.files)
        if arrow and not (own or earlier):
            # Begun as one more example, a small model's reply is both quicker and more often right.
            begun = Message(role="assistant", content=f"\n{last.content} ->")
            return Message(role="user", content=skill), begun
        if self.inline and not (own or earlier):
            framed = f"{skill}\n\nTask: {last.content}\nReply:".lstrip()
            return (last.model_copy(update={"content": framed}),)
        if earlier and earlier[0].role == "system":
            skill = f"{skill}\n\n{earlier.pop(0).content}".strip()
        return *([Message(role="system", content=skill)] if skill else []), *own, *earlier, last
