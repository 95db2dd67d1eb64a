"""Wire the settings into models, agents and scorers, behind one budget."""

import uuid
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sspe.adapters.agents import make_agent
from sspe.adapters.agents.prompt import PromptAgent
from sspe.adapters.agents.trigger import trigger_agent
from sspe.adapters.models import EMBEDDED, is_embedded, make_model
from sspe.adapters.project.agent import ProjectAgent
from sspe.adapters.project.copies import Project
from sspe.adapters.project.suite import PYTEST, PytestScorer, Suite
from sspe.adapters.scorers import AllOf, code_in, make_scorer, scorer_specs
from sspe.adapters.scorers.feedback import FeedbackScoring
from sspe.adapters.scorers.judge import Judge
from sspe.core.catalog import Catalog
from sspe.core.data import Task, Usage
from sspe.core.errors import BadField, InputError, require
from sspe.core.events import Listener, Notice, Phase, ignore
from sspe.core.protocols import Agent, Model, Reply, Request, Scorer
from sspe.runtime.budget import Budget, together, unknown_cost
from sspe.runtime.calls import Calls
from sspe.runtime.fingerprints import tracking_state
from sspe.runtime.retries import RetryingModel
from sspe.runtime.rollouts import Rollouts
from sspe.runtime.trust import BEGUN_HERE, Trust
from sspe.session.settings import REMEMBERED, Settings, command_in
from sspe.store.folder import Run
from sspe.store.journal import Journal
from sspe.store.skill_source import GivenSkill

if TYPE_CHECKING:
    from sspe.runtime.cluster.driver import Cluster, RemoteAgent

SHORTEST_REPLY_CAP, OPEN_REPLY_CAP = 16, 256  # tokens, for the embedded model


class NoModel:
    name = "no evolution model"

    async def complete(self, request: Request) -> Reply:
        raise InputError("This method sets `needs_model = False`, and yet it calls the model.")


class Engine:
    """Builds models, agents and scorers. `budget` and `rollouts` exist inside `running()`."""

    budget: Budget
    rollouts: Rollouts

    def __init__(self, settings: Settings, emit: Listener, folder: Path | None = None) -> None:
        if settings.agent is not None and settings.executor is not None:
            raise InputError("Give --agent or --executor, not both: an agent brings its own model.")
        if settings.project and settings.cluster:
            raise InputError("--project keeps its copies on this machine. Leave out --cluster.")
        self.settings, self.emit, self._folder = settings, emit, folder
        self.suite: Suite = settings.suite or Suite(Project(settings.project, []), settings)
        given = [name for name in REMEMBERED if name not in (settings.remembered or ())]
        is_new = settings.remembered is None
        self.trust = Trust(
            folder, settings.commands(given), is_new=is_new, trusts_all=settings.trust
        )
        self.feedback = FeedbackScoring(settings, self._judge, self.notify)
        self.models: dict[object, RetryingModel] = {}
        self._unchecked: dict[RetryingModel, bool] = {}  # the models that this process calls
        self._agents: dict[str | None, Agent] = {}
        self._scorers: dict[tuple[int | str, ...], Scorer] = {}
        self._reply_cap = SHORTEST_REPLY_CAP
        self._functions: list[Any] = []  # the user's own
        self._tracking: ExitStack | None = None  # of their state, while work runs
        self._cluster: Cluster | None = None
        self._remote: dict[str | None, RemoteAgent] = {}
        if settings.cluster:
            require("distributed", "cluster")
            from sspe.runtime.cluster import driver

            self._cluster = driver.Cluster(settings.cluster, settings.concurrency, emit)

    def notify(self, text: str) -> None:
        self.emit(Notice(text))

    def model(self, spec: Any, *, here: bool = True) -> RetryingModel:
        """Return the model for a spec. One that is not called `here` needs no key here."""
        key = spec if isinstance(spec, str) else id(spec)
        if key not in self.models:
            self._require_trust([])
            model = make_model(spec, self.settings)
            self._wire(model)
            self.models[key] = RetryingModel(model, self.notify)
        if here and not callable(spec):  # a function has no key or address that sspe knows of
            self._unchecked.setdefault(self.models[key], True)
        return self.models[key]

    def evolution_model(self) -> RetryingModel:
        if self.settings.model is None and self.settings.agent is not None:
            raise InputError(
                "With --agent, also give --model: the model that writes revisions and judges. "
                "--model local is the embedded one."
            )
        return self.model(self._default_model())

    def writing_model(self, method: object) -> Model:
        """Return the evolution model, or a stand-in if the method needs none."""
        return self.evolution_model() if getattr(method, "needs_model", True) else NoModel()

    def executor(self) -> RetryingModel:
        return self.model(self.settings.executor or self._default_model(), here=not self._cluster)

    def calls(self, scope: object) -> Calls:
        return Calls(self.evolution_model(), self.budget, scope)

    def agent_for(self, task: Task) -> Agent:
        if task.agent not in self._agents:
            self._require_trust([task])
            spec = task.agent or self.settings.agent
            agent = self.make_agent(spec, self._reply_cap)
            self._wire(getattr(agent, "coding_agent", None) or agent)
            if self._cluster and spec != PYTEST:
                self._remote[task.agent] = self._send(agent, spec)
            self._agents[task.agent] = agent
        agent = self._agents[task.agent]
        if task.should_trigger is None:
            return agent
        agent = getattr(agent, "coding_agent", None) or agent  # it installs the skill itself
        return trigger_agent(task.agent or self.settings.agent, agent)

    def make_agent(self, spec: Any, reply_cap: int | None) -> Agent:
        settings, project = self.settings, self.suite.project
        if spec == PYTEST or settings.project:
            if self._folder and settings.remembered is not None:
                project.sources = _sources_of_resumed(self._folder, project.sources)
            agent = self.suite if spec == PYTEST else ProjectAgent(spec, settings, project)
            return cast(Agent, agent)  # its fingerprint waits for the first use
        if spec is not None:
            return make_agent(spec, settings, self.executor)
        inline = is_embedded(settings.executor or settings.model)
        cap = settings.max_reply_tokens or (reply_cap if inline else None)
        return PromptAgent(self.executor(), settings, inline=inline, max_tokens=cap)

    def scorer_for(self, task: Task) -> Scorer:
        if self.feedback.scores(task):
            return self.feedback.scorer
        if task.agent == PYTEST:
            return PytestScorer()
        specs = scorer_specs(task, self.settings)
        self.trust.require(self._commands_of(task))
        key = tuple(spec if isinstance(spec, str) else id(spec) for spec in specs)
        if key not in self._scorers:
            self._require_trust([])
            trusted = replace(self.settings, trust=True)
            scorers = [make_scorer(spec, trusted, self._judge) for spec in specs]
            for scorer in scorers:
                self._wire(scorer)
            self._scorers[key] = scorers[0] if len(scorers) == 1 else AllOf(scorers)
        return self._scorers[key]

    def can_score(self, task: Task) -> bool:
        try:
            self._commands_of(task)
        except BadField:  # a report that brings code
            return False
        return not self._scoring_fault(task)

    def prepare(self, tasks: Iterable[Task]) -> None:
        """Build all that these tasks need, and refuse one that cannot be run or scored."""
        tasks = list(tasks)
        self._require_trust(tasks)
        self.suite.project.leave_out({task.source for task in tasks if task.agent != PYTEST})
        for task in tasks:
            fault = self._scoring_fault(task)
            if fault and not (task.recorded and task.recorded.score):
                raise BadField(task.where, "expected", f"{fault}.")
            if not fault:
                self._fit_reply_cap(task)
            try:
                agent = self.agent_for(task)
            except InputError as error:
                if task.agent is None:
                    raise
                raise BadField(task.where, "agent", error) from error
            if isinstance(agent, PromptAgent) and not fault:
                agent.check(task)

    async def check_judge(
        self, new: Sequence[Task], catalog: Catalog | None = None, reported: Sequence[Task] = ()
    ) -> None:
        """Measure the judge of feedback, and if it passes, prepare the tasks that it scores."""
        trusted = self.feedback.trusted
        await self.feedback.check([*new, *reported], catalog, self.budget)
        if self.feedback.trusted and not trusted:
            self.prepare([*new, *(catalog.tasks() if catalog else ())])

    @asynccontextmanager
    async def running(self, journal: Journal) -> AsyncIterator[None]:
        self.attach(journal)
        try:
            yield
        finally:
            await self.close()

    def refuse_unknown_prices(self) -> None:
        if self.settings.max_cost is not None and self.settings.rollout_cost is None:
            for model in self.models.values():
                if model.price(1, 1) is None and not getattr(model.model, "reports_cost", False):
                    raise unknown_cost(model.name)

    def attach(self, journal: Journal) -> None:
        self.refuse_unknown_prices()
        self.trust.save()
        self._tracking = ExitStack()
        self._tracking.enter_context(tracking_state(self._functions))
        self.budget = Budget(self.settings, journal, self.emit)
        self.budget.preflight = self.check_models
        self.rollouts = Rollouts(self.budget, self._runner_for, self.scorer_for, self.can_score)

    async def close(self) -> None:
        if self._tracking:
            self._tracking.close()
            self._tracking = None
        parts = (*self._agents.values(), *self.models.values(), self._cluster)
        closers = [getattr(part, "close", None) for part in parts]
        await together(*(close() for close in closers if close))
        self.suite.stop()

    async def check_models(self) -> None:
        """Test each model with one request, just before the first paid call."""

        def pay(usage: Usage) -> None:
            self.budget.pay("check", uuid.uuid4().hex, usage, usage)

        async def check(model: RetryingModel) -> None:
            self.emit(Phase(f"Checking {model.name}"))
            pay(await model.check())
            self._unchecked[model] = False

        await together(*(check(model) for model, due in self._unchecked.items() if due))
        if self._cluster:
            await self._cluster.check(self._remote.values(), pay)

    def _wire(self, part: Any) -> None:
        """Let a new model, agent or scorer send events, and follow its function's state."""
        if hasattr(part, "emit"):
            part.emit = self.emit
        if (function := getattr(part, "function", None)) is not None:
            self._functions.append(function)
            if self._tracking:
                self._tracking.enter_context(tracking_state([function]))

    def _require_trust(self, tasks: Sequence[Task]) -> None:
        if self.suite.is_named:
            self.trust.allow(PYTEST)
        named = [command for task in tasks for command in self._commands_of(task)]
        self.trust.require([*self.settings.commands(self.settings.remembered or ()), *named])
        self.trust.save()

    def _commands_of(self, task: Task) -> list[str]:
        """What the task would run. One that the user's own program made is the user's own."""
        named = [command_in("agent", task.agent), *(command_in("scorer", s) for s in task.scorer)]
        assertions = code_in(task)
        commands = [*filter(None, named), *assertions]
        if task.source or not commands:
            return commands
        if not task.recorded:
            return [] if self.trust.allows(BEGUN_HERE) else commands
        # A report cannot be taken back, so it is left out and does not stop the run.
        if assertions:  # anyone who reaches the server could send them
            raise BadField(task.where, "assert", "a report may hold no code.")
        if not (self.settings.trust or all(map(self.trust.allows, commands))):
            raise BadField(task.where, "scorer", f"it takes --trust to run {commands[0]}")
        return commands

    def _send(self, agent: Agent, spec: Any) -> "RemoteAgent":
        assert self._cluster
        settings = self.settings
        embedded = spec is None and is_embedded(settings.executor or settings.model)
        if embedded and self._cluster.local:
            raise InputError(
                "The embedded model already uses every core, and each local worker would load "
                "its own copy. Leave out --cluster."
            )
        travelling = replace(
            settings, agent=spec, method="static", cluster=None, trust=True, suite=None
        )
        build = partial(_build_on_worker, self._reply_cap)
        return self._cluster.adopt(agent.fingerprint, travelling, build)

    def _runner_for(self, task: Task) -> Agent:
        agent = self.agent_for(task)
        return self._remote.get(task.agent, agent) if task.should_trigger is None else agent

    def _default_model(self) -> Any:
        settings = self.settings
        if (
            settings.model is None
            and settings.base_url
            and not (settings.executor or settings.judge)
        ):
            raise InputError("--base-url needs --model: the name of the model on that server.")
        return EMBEDDED if settings.model in (None, "local") else settings.model

    def _fit_reply_cap(self, task: Task) -> None:
        """Raise the cap on the slow embedded model's replies until this task's answer fits.

        One cap serves all tasks, in powers of two, and so tells the model nothing of any answer.
        """
        cap = self._reply_cap
        if task.agent:
            return
        if scorer_specs(task, self.settings) != ("exact",) or not task.answers:
            cap = max(cap, OPEN_REPLY_CAP)
        else:
            while cap < max(len(answer.encode()) for answer in task.answers) * 2 / 3:
                cap *= 2
        if cap != self._reply_cap:
            self._reply_cap = cap
            if self.settings.agent is None:
                self._agents.pop(None, None)

    def _scoring_fault(self, task: Task) -> str:
        try:
            self.scorer_for(task).check(task)
        except ValueError as error:
            return str(error)
        except InputError as error:
            if not task.scorer:
                raise
            raise BadField(task.where, "scorer", error) from error
        return ""

    def _judge(self) -> Judge:
        model = self.model(self.settings.judge) if self.settings.judge else self.evolution_model()
        return Judge(model.name, lambda scope: Calls(model, self.budget, scope, in_slot=True))


def _sources_of_resumed(folder: Path, given: list[GivenSkill]) -> list[GivenSkill]:
    """Where the user keeps the skill. The run's own copy is no such place."""
    places = [location.path for source in given for location in source.locations]
    if places and not places[0].is_relative_to(folder.resolve()):
        return given
    with Run(folder, reader=True) as run:
        return [run.own_skill()]


def _build_on_worker(reply_cap: int, settings: Settings) -> tuple[Agent, list[RetryingModel]]:
    engine = Engine(settings, ignore)
    return engine.make_agent(settings.agent, reply_cap), list(engine.models.values())
