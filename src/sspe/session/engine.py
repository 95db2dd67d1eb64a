"""Build the agent and the scorer of each task, and run them behind one budget."""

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
from sspe.adapters.models import is_embedded, make_model
from sspe.adapters.project.agent import ProjectAgent
from sspe.adapters.project.copies import Project
from sspe.adapters.project.suite import PYTEST, PytestScorer, Suite
from sspe.adapters.scorers import AllOf, make_scorer, scorer_specs
from sspe.adapters.scorers.feedback import FeedbackScoring
from sspe.adapters.scorers.judge import Judge
from sspe.core.catalog import Catalog
from sspe.core.data import Task, Usage
from sspe.core.errors import BadField, InputError, require
from sspe.core.events import Listener, Notice, ignore
from sspe.core.protocols import Agent, Model, Scorer
from sspe.runtime.budget import Budget, together
from sspe.runtime.calls import Calls
from sspe.runtime.fingerprints import tracking_state
from sspe.runtime.retries import RetryingModel
from sspe.runtime.rollouts import Rollouts
from sspe.session.models import Models
from sspe.session.permissions import Permissions
from sspe.session.settings import Settings
from sspe.store.folder import Run
from sspe.store.journal import Journal
from sspe.store.skill_source import GivenSkill

if TYPE_CHECKING:
    from sspe.runtime.cluster.driver import Cluster, RemoteAgent

SHORTEST_REPLY_CAP, OPEN_REPLY_CAP = 16, 256  # tokens, for the embedded model


class Engine:
    """`budget` and `rollouts` exist inside `running()`."""

    budget: Budget
    rollouts: Rollouts

    def __init__(self, settings: Settings, emit: Listener, folder: Path | None = None) -> None:
        if settings.agent is not None and settings.executor is not None:
            raise InputError("Give --agent or --executor, not both: an agent brings its own model.")
        if settings.project and settings.cluster:
            raise InputError("--project keeps its copies on this machine. Leave out --cluster.")
        self.settings, self.emit, self._folder = settings, emit, folder
        self.suite: Suite = settings.suite or Suite(Project(settings.project, []), settings)
        self.trust = Permissions(folder, settings, self.suite)
        self.models = Models(settings, emit, self._make_model)
        self.feedback = FeedbackScoring(settings, self._judge, self.notify)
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

    def calls(self, scope: object) -> Calls:
        return Calls(self.models.writer(), self.budget, scope)

    def agent_for(self, task: Task) -> Agent:
        if task.agent not in self._agents:
            self.trust.require_for([task])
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
            return make_agent(spec, settings, self.models.executor)
        inline = is_embedded(settings.executor or settings.model)
        cap = settings.max_reply_tokens or (reply_cap if inline else None)
        return PromptAgent(self.models.executor(), settings, inline=inline, max_tokens=cap)

    def scorer_for(self, task: Task) -> Scorer:
        if self.feedback.scores(task):
            return self.feedback.scorer
        if task.agent == PYTEST:
            return PytestScorer()
        specs = scorer_specs(task, self.settings)
        self.trust.require(self.trust.commands_of(task))
        key = tuple(spec if isinstance(spec, str) else id(spec) for spec in specs)
        if key not in self._scorers:
            self.trust.require_for()
            trusted = replace(self.settings, trust=True)
            scorers = [make_scorer(spec, trusted, self._judge) for spec in specs]
            for scorer in scorers:
                self._wire(scorer)
            self._scorers[key] = scorers[0] if len(scorers) == 1 else AllOf(scorers)
        return self._scorers[key]

    def can_score(self, task: Task) -> bool:
        try:
            self.trust.commands_of(task)
        except BadField:  # a report that brings code
            return False
        return not self._scoring_fault(task)

    def prepare(self, tasks: Iterable[Task]) -> None:
        """Build all that these tasks need, and refuse one that cannot be run or scored."""
        tasks = list(tasks)
        self.trust.require_for(tasks)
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

    def attach(self, journal: Journal) -> None:
        self.models.refuse_unknown_prices()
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
        parts = (*self._agents.values(), *self.models.built.values(), self._cluster)
        closers = [getattr(part, "close", None) for part in parts]
        await together(*(close() for close in closers if close))
        self.suite.stop()

    async def check_models(self) -> None:
        """Test each model with one request, just before the first paid call."""

        def pay(usage: Usage) -> None:
            self.budget.pay("check", uuid.uuid4().hex, usage, usage)

        await self.models.check(pay)
        if self._cluster:
            await self._cluster.check(self._remote.values(), pay)

    def _make_model(self, spec: Any) -> Model:
        self.trust.require_for()
        model = make_model(spec, self.settings)
        self._wire(model)
        return model

    def _wire(self, part: Any) -> None:
        """Let a new model, agent or scorer send events, and follow its function's state."""
        if hasattr(part, "emit"):
            part.emit = self.emit
        if (function := getattr(part, "function", None)) is not None:
            self._functions.append(function)
            if self._tracking:
                self._tracking.enter_context(tracking_state([function]))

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
        model = self.models.judge()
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
    return engine.make_agent(settings.agent, reply_cap), list(engine.models.built.values())
