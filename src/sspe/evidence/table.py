"""Read the table of results, for the present agent, scorer and version of each task."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from sspe.core.catalog import Catalog
from sspe.core.data import Task
from sspe.store.journal import Journal
from sspe.store.results import HEAD, RECORDED

if TYPE_CHECKING:
    from sspe.runtime.rollouts import Rollouts

Runs = dict[int, float]  # by replicate. A pass is 1.
# Of the run's own agent and scorer; recorded by an application; of another agent, scorer or answer.
Source = Literal["present", "reported", "other"]
AMONG = "task IN (SELECT value FROM json_each(?))"


class Summary(NamedTuple):
    """One task's runs under one skill."""

    value: float  # their mean
    refs: list[str]  # by replicate
    source: Source


class Results:
    """Queries results by task identity and skill digest. A task with none is left out."""

    def __init__(self, source: "Rollouts | Journal", *, sealed: bool = False) -> None:
        """From a journal alone, "present" is what the run last worked with.

        `sealed`: only the rows that were there when the last entry was sealed. A step that was
        killed and starts again then sees what it saw before.
        """
        self._rollouts = None if isinstance(source, Journal) else source
        self._query = (source if isinstance(source, Journal) else source.journal).database.query
        self._as_of = f"AND entry < {HEAD}" if sealed else ""

    def history(self, tasks: Iterable[Task]) -> dict[str, dict[str, Runs]]:
        """Each task's runs under every skill that has run it, refused candidates too."""
        now = {task.identity: self._conditions(task) for task in tasks}
        sql = f"SELECT task, agent, scorer, skill, replicate, value FROM results WHERE {AMONG}"
        found: dict[str, dict[str, Runs]] = {}
        for task, agent, scorer, skill, replicate, value in self._query(
            f"{sql} {self._as_of}", json.dumps([*now])
        ):
            if (agent, scorer) == now[task]:
                found.setdefault(task, {}).setdefault(skill, {})[replicate] = value
        return found

    def means(self, skill: str, identities: Iterable[str]) -> dict[str, float]:
        """Each task's mean under this skill, by what was last declared. See `outdated`."""
        sql = f"""SELECT task, AVG(value) FROM present
            CROSS JOIN results INDEXED BY results_by_skill USING (task, agent, scorer)
            WHERE {AMONG} AND skill = ? {self._as_of} GROUP BY task"""
        return dict(self._query(sql, json.dumps([*identities]), skill))

    def outdated(self, catalog: Catalog) -> set[str]:
        """The tasks that were corrected since they were last declared, or before a migration."""
        versions = ((task, self._declared.get(task, [None])[0]) for task in catalog.corrected)
        return {task for task, version in versions if version != catalog.task(task).version}

    def wins(self, scores: Mapping[str, float]) -> dict[str, int]:
        """For each skill, how many of its runs had more than their task's given score."""
        sql = f"""SELECT skill, COUNT(*) FROM json_each(?) AS given
            CROSS JOIN present ON task = given.key CROSS JOIN results USING (task, agent, scorer)
            WHERE results.value > given.value {self._as_of} GROUP BY skill"""
        return dict(self._query(sql, json.dumps(scores)))

    def under(self, skill: str, catalog: Catalog) -> dict[str, Summary]:
        """Each of the run's tasks under this skill: its present runs, or else its latest others."""
        sql = "SELECT task, agent, scorer, replicate, value, ref FROM results WHERE skill = ?"
        runs = defaultdict(list)
        for row in self._query(f"{sql} {self._as_of} ORDER BY entry", skill):
            if row[0] in catalog.placements:
                runs[row[:3]].append(row[3:])
        found, outdated = dict[str, Summary](), self.outdated(catalog)
        for (task, agent, scorer), rows in runs.items():
            _, values, refs = zip(*sorted(rows), strict=True)
            source: Source = "reported" if agent == RECORDED else "other"
            if (agent, scorer) == self._declared.get(task, ())[1:] and task not in outdated:
                source = "present"
            if task not in found or found[task].source != "present":
                found[task] = Summary(sum(values) / len(values), list(refs), source)
        return found

    def first_to_run(self, skills: Iterable[str], tasks: Iterable[Task]) -> str | None:
        """The first of the skills under which one of the tasks has a result, of whatever agent."""
        among = json.dumps([task.identity for task in tasks])
        if not self._query(f"SELECT 1 FROM results WHERE {AMONG} LIMIT 1", among):
            return None
        # The plus makes SQLite walk a skill's rows: in a long run, they are fewer than the tasks.
        sql = f"""SELECT given.value FROM json_each(?) AS given
            WHERE EXISTS (SELECT 1 FROM results WHERE skill = given.value AND +{AMONG}) LIMIT 1"""
        rows = self._query(sql, json.dumps([*skills]), among)
        return rows[0][0] if rows else None

    def _conditions(self, task: Task) -> tuple[str, str] | None:
        if self._rollouts:
            return self._rollouts.conditions(task)
        version, agent, scorer = self._declared.get(task.identity, ("", "", ""))
        return (agent, scorer) if version in (None, task.version) else None  # None: migrated

    @cached_property
    def _declared(self) -> dict[str, tuple[str | None, str, str]]:
        return {row[0]: row[1:] for row in self._query("SELECT * FROM present")}
