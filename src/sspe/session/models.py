"""Which model writes, which runs tasks and which judges. Each is built once."""

from collections.abc import Callable
from typing import Any

from sspe.adapters.models import EMBEDDED
from sspe.core.data import Usage
from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, Phase
from sspe.core.protocols import Model, Reply, Request
from sspe.runtime.budget import together, unknown_cost
from sspe.runtime.retries import RetryingModel
from sspe.session.settings import Settings


class NoModel:
    name = "no evolution model"

    async def complete(self, request: Request) -> Reply:
        raise InputError("This method sets `needs_model = False`, and yet it calls the model.")


class Models:
    def __init__(self, settings: Settings, emit: Listener, make: Callable[[Any], Model]) -> None:
        self.settings, self._emit, self._make = settings, emit, make
        self.built: dict[object, RetryingModel] = {}
        self._unchecked: dict[RetryingModel, bool] = {}  # the models that this process calls

    def writer(self) -> RetryingModel:
        if self.settings.model is None and self.settings.agent is not None:
            raise InputError(
                "With --agent, also give --model: the model that writes revisions and judges. "
                "--model local is the embedded one."
            )
        return self._get(self._default_spec())

    def writer_for(self, method: object) -> Model:
        """Return the writer, or a stand-in if the method needs none."""
        return self.writer() if getattr(method, "needs_model", True) else NoModel()

    def executor(self) -> RetryingModel:
        settings = self.settings
        return self._get(settings.executor or self._default_spec(), here=not settings.cluster)

    def judge(self) -> RetryingModel:
        return self._get(self.settings.judge) if self.settings.judge else self.writer()

    def refuse_unknown_prices(self) -> None:
        if self.settings.max_cost is not None and self.settings.rollout_cost is None:
            for model in self.built.values():
                if model.price(1, 1) is None and not getattr(model.model, "reports_cost", False):
                    raise unknown_cost(model.name)

    async def check(self, pay: Callable[[Usage], None]) -> None:
        """Test each new model with one request."""

        async def check(model: RetryingModel) -> None:
            self._emit(Phase(f"Checking {model.name}"))
            pay(await model.check())
            self._unchecked[model] = False

        await together(*(check(model) for model, due in self._unchecked.items() if due))

    def _get(self, spec: Any, *, here: bool = True) -> RetryingModel:
        """Return the model for a spec. One that is not called `here` needs no key here."""
        key = spec if isinstance(spec, str) else id(spec)
        if key not in self.built:
            self.built[key] = RetryingModel(self._make(spec), lambda text: self._emit(Notice(text)))
        if here and not callable(spec):  # a function has no key or address that sspe knows of
            self._unchecked.setdefault(self.built[key], True)
        return self.built[key]

    def _default_spec(self) -> Any:
        settings = self.settings
        if (
            settings.model is None
            and settings.base_url
            and not (settings.executor or settings.judge)
        ):
            raise InputError("--base-url needs --model: the name of the model on that server.")
        return EMBEDDED if settings.model in (None, "local") else settings.model
