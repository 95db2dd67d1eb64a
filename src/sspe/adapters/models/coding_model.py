"""Claude Code or Codex as a model, so that a subscription is enough."""

import tempfile
from pathlib import Path

from sspe.adapters.clients import Client
from sspe.adapters.clients.launch import Order
from sspe.adapters.models.command import plain_prompt
from sspe.core.errors import Transient
from sspe.core.events import Listener, Notice, ignore
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Reply, Request


class ClientModel:
    def __init__(self, spec: str, settings: AdapterOptions) -> None:
        self.name = spec
        self.client = Client(spec, settings)
        self.reports_cost = self.client.kind == "claude"
        self.emit: Listener = ignore

    async def start(self) -> None:
        if warning := self.client.billing_warning("model"):
            self.emit(Notice(warning))

    async def complete(self, request: Request) -> Reply:
        # An empty folder: the user's own holds the tasks' answers and a project's instructions.
        with tempfile.TemporaryDirectory(prefix="sspe-") as folder:
            order = Order("model", plain_prompt(request, self.name), Path(folder))
            ran = await self.client.run(order)
        if ran.limit or ran.error or ran.out_of_turns:
            raise Transient(f"The model {self.name} failed. {ran.failure}")
        return Reply(text=ran.answer, finish=ran.finish, usage=ran.usage)
