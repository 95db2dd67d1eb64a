"""sspe beside what a user could do without it, with one writer and the embedded model as the agent.

    python measure/against_peers.py TASKS.jsonl DIR sspe gepa one-call examples --writer COMMAND
    python measure/against_peers.py TASKS.jsonl DIR score

GEPA (gepa==0.1.4) gets as many executions as sspe made. No arm is given a held-out task. Replies
are kept in DIR, so equal requests get equal replies. docs/results.md has the protocol.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from statistics import fmean

import sspe
from sspe.adapters.agents.prompt import PromptAgent
from sspe.adapters.models import EMBEDDED, make_model
from sspe.adapters.models.text_only import CommandModel
from sspe.core.data import Execution, digest
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Reply, Request
from sspe.core.skill import AFTER_THE_ARROW, NEUTRAL_TEXT
from sspe.core.stats import compare
from sspe.core.text import count_tokens
from sspe.runtime.blocking import run_blocking
from sspe.runtime.retries import RetryingModel

GROUPS, STREAM_TASKS, REPLY_TOKENS, WRITER_SECONDS = 3, 16, 24, 1800
BRIEF = "The agent is a small, slow model: keep its instructions under 350 words in all."
ONE_CALL = (
    "Write instructions for an agent, so that it gives exactly the right reply to new inputs like "
    "these. It will see your instructions and one input. Reply with the instructions alone."
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("arms", nargs="+")
parser.add_argument("--writer", default="false")
parser.add_argument("--executions", type=int, help="for GEPA, if sspe has not run yet")
parser.add_argument("--skip-groups", type=int, default=0, help="before the three that are used")
given = parser.parse_args()
rows = [json.loads(line) for line in given.tasks.read_text(encoding="utf-8").splitlines()]
groups = list(dict.fromkeys(row["group"] for row in rows))[given.skip_groups :][:GROUPS]
model = RetryingModel(make_model(EMBEDDED, AdapterOptions()))


async def kept(kind, key, ask):
    file = given.folder / "replies" / digest(*key)
    if not file.exists():
        file.write_text((await ask()).model_dump_json(), encoding="utf-8")
    return kind.model_validate_json(file.read_text(encoding="utf-8"))


class Agent(PromptAgent):
    async def run(self, assignment):
        key = assignment.skill.render().strip(), assignment.input
        return await kept(Execution, key, partial(super().run, assignment))


agent = Agent(model, AdapterOptions(), inline=True, max_tokens=REPLY_TOKENS)


def tasks(splits, among):
    def some(group, split):
        own = [row for row in rows if (row["group"], row["split"]) == (group, split)]
        return own[:STREAM_TASKS] if split == "stream" else own

    return [row for group in among for split in splits for row in some(group, split)]


def to_learn(among):
    return tasks(["stream", "bank"], among)


def results(skill, batch):
    plain = [{"id": row["id"], "input": row["input"], "expected": row["expected"]} for row in batch]
    unique = list({row["id"]: row for row in plain}.values())
    by_id = {r.id: r for r in sspe.evaluate(unique, skill=skill + "\n", agent=agent).results}
    return [by_id[row["id"]] for row in batch]


class Writer(CommandModel):
    """Every arm's prompts get the same last line, and their tokens are estimated alike."""

    calls = tokens = 0

    async def complete(self, request):
        if request.messages[0].content.startswith("Reply with the word OK"):
            return Reply(text="OK")
        prompt = "\n\n".join([*(message.content for message in request.messages), BRIEF])
        reply = await kept(Reply, [prompt], partial(super().complete, Request.of(prompt)))
        self.calls += 1
        self.tokens += count_tokens(prompt) + count_tokens(reply.text)
        return reply

    def __call__(self, prompt):
        return run_blocking(self.complete(Request.of(prompt))).text


class Adapter:
    """GEPA gets the agent, the scorer and the expected answers that sspe gets."""

    propose_new_texts = None
    executions = 0

    def evaluate(self, batch, candidate, capture_traces=False):
        from gepa import EvaluationBatch

        self.executions += len(batch)
        found = results(candidate["skill"], batch)
        traces = [
            {
                "Inputs": row["input"],
                "Generated Outputs": result.output,
                "Feedback": "Right." if result.passed else f"Expected exactly: {row['expected']}",
            }
            for row, result in zip(batch, found, strict=True)
        ]
        return EvaluationBatch([r.output for r in found], [float(r.passed) for r in found], traces)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"skill": eval_batch.trajectories}


def with_sspe(writer):
    for stage in range(1, GROUPS + 1):
        so_far = [row | {"split": "stream"} for row in to_learn(groups[:stage])]
        result = sspe.evolve(so_far, run=given.folder / "sspe", agent=agent, model=writer)
        yield result.skill, result.rollouts


def with_gepa(writer):
    import gepa

    adapter = Adapter()
    result = gepa.optimize(
        {"skill": NEUTRAL_TEXT},
        trainset=tasks(["stream"], groups),
        valset=tasks(["bank"], groups),
        adapter=adapter,
        reflection_lm=writer,
        max_metric_calls=given.executions or stages_of("sspe")[-1]["executions"],
        cache_evaluation=True,
    )
    yield result.best_candidate["skill"], adapter.executions


def pasted():
    return "\n".join(f"{row['input'].strip()} -> {row['expected']}" for row in to_learn(groups))


def with_one_call(writer):
    yield writer(f"{ONE_CALL}\n\n{pasted()}"), 0


def with_examples(writer):
    """In the layout that sspe's own examples have, which suits this agent best."""
    yield f"{NEUTRAL_TEXT}\n{pasted()}\n\n{AFTER_THE_ARROW}", 0


ARMS = {"sspe": with_sspe, "gepa": with_gepa, "one-call": with_one_call, "examples": with_examples}


def stages_of(arm):
    return json.loads((given.folder / f"{arm}.json").read_text(encoding="utf-8"))


def learn(arm):
    writer, stages = Writer(given.writer, WRITER_SECONDS), []
    for skill, executions in ARMS[arm](writer):
        spent = {"executions": executions, "calls": writer.calls, "tokens": writer.tokens}
        stages.append({"skill": skill, **spent})
        (given.folder / f"{arm}.json").write_text(json.dumps(stages, indent=1), encoding="utf-8")


def passes(skill, group):
    return [result.passed for result in results(skill.strip(), tasks(["held_out"], [group]))]


def score():
    """Forgetting is the mean loss of the earlier groups from their best stage, in points."""
    finals = {}
    for arm in (arm for arm in ARMS if (given.folder / f"{arm}.json").exists()):
        stages = stages_of(arm)
        history = {group: [] for group in groups}
        for number, stage in enumerate(stages, GROUPS + 1 - len(stages)):
            for group in groups[:number]:
                history[group].append(passes(stage["skill"], group))
        finals[arm] = final = [passed for runs in history.values() for passed in runs[-1]]
        losses = [max(map(fmean, runs)) - fmean(runs[-1]) for runs in history.values() if runs[1:]]
        print(
            f"{arm}: {sum(final)} of {len(final)};",
            {group: [sum(run) for run in runs] for group, runs in history.items()},
            f"forgetting {100 * fmean(losses):.1f};" if losses else "",
            {key: value for key, value in stages[-1].items() if key != "skill"},
            f"skill tokens {count_tokens(stages[-1]['skill'])}",
        )
        if arm != "sspe" and "sspe" in finals:
            c = compare(final, finals["sspe"])
            print(f"  sspe leads by {c.after - c.before:+.1%} ({c.low:+.1%} to {c.high:+.1%})")


(given.folder / "replies").mkdir(parents=True, exist_ok=True)
try:
    for name in given.arms:
        score() if name == "score" else learn(name)
finally:
    run_blocking(model.close())
