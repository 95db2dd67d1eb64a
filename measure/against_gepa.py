"""sspe, sspe-nohistory and GEPA, with one writer and the embedded model as the agent.

    python measure/against_gepa.py ARM TASKS.jsonl DIR COMMAND   (needs gepa==0.1.4)
    python measure/against_gepa.py score TASKS.jsonl DIR

Run the arm sspe first: GEPA gets its executions. No arm is given a held-out task. Replies are kept
in DIR, so arms that ask the same thing get the same reply. docs/results.md has the protocol.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

import sspe
from sspe.adapters.agents.prompt import PromptAgent
from sspe.adapters.models import EMBEDDED, make_model
from sspe.adapters.models.command import CommandModel
from sspe.core.data import Execution, digest
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Reply, Request
from sspe.core.skill import NEUTRAL_TEXT
from sspe.core.stats import compare
from sspe.core.text import count_tokens
from sspe.runtime.blocking import run_blocking
from sspe.runtime.retries import RetryingModel

ARMS = ("sspe", "sspe-nohistory", "gepa", "gepa-at-once")
GROUPS, STREAM_TASKS, REPLY_TOKENS, WRITER_SECONDS = 3, 16, 24, 1800
BRIEF = "The agent is a small, slow model: keep its instructions under 250 words in all."

arm, path, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
groups = list(dict.fromkeys(row["group"] for row in rows))[:GROUPS]
model = RetryingModel(make_model(EMBEDDED, AdapterOptions()))


async def kept(kind, key, ask):
    file = folder / "replies" / digest(*key)
    if not file.exists():
        file.write_text((await ask()).model_dump_json(), encoding="utf-8")
    return kind.model_validate_json(file.read_text(encoding="utf-8"))


class Agent(PromptAgent):
    async def run(self, assignment):
        key = assignment.skill.render(), assignment.input
        return await kept(Execution, key, partial(super().run, assignment))


agent = Agent(model, AdapterOptions(), inline=True, max_tokens=REPLY_TOKENS)


def tasks(split, among):
    most = STREAM_TASKS if split == "stream" else None
    chosen = ([r for r in rows if (r["group"], r["split"]) == (g, split)][:most] for g in among)
    return [row for each in chosen for row in each]


def results(skill, batch):
    plain = [{"id": row["id"], "input": row["input"], "expected": row["expected"]} for row in batch]
    unique = list({row["id"]: row for row in plain}.values())
    by_id = {r.id: r for r in sspe.evaluate(unique, skill=skill + "\n", agent=agent).results}
    return [by_id[row["id"]] for row in batch]


class Writer(CommandModel):
    """Every arm's prompts get the same last line, and their tokens are estimated alike."""

    calls = tokens = 0

    async def complete(self, request):
        prompt = "\n\n".join([*(message.content for message in request.messages), BRIEF])
        reply = await kept(Reply, [prompt], partial(super().complete, Request.of(prompt)))
        self.calls += 1
        self.tokens += count_tokens(prompt) + count_tokens(reply.text)
        return reply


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
        given = [row for g in groups[:stage] for s in ("stream", "bank") for row in tasks(s, [g])]
        result = sspe.evolve(given, run=folder / arm, agent=agent, model=writer, method=arm)
        yield result.skill, result.rollouts


def with_gepa(writer):
    import gepa

    skill, adapter = NEUTRAL_TEXT, Adapter()
    for stage in [GROUPS - 1] if arm == "gepa-at-once" else range(GROUPS):
        among = groups if arm == "gepa-at-once" else [groups[stage]]
        allowed = stages_of("sspe")[stage]["executions"]
        skill = gepa.optimize(
            {"skill": skill},
            trainset=tasks("stream", among),
            valset=tasks("bank", among),
            adapter=adapter,
            reflection_lm=lambda prompt: run_blocking(writer.complete(Request.of(prompt))).text,
            max_metric_calls=allowed - adapter.executions,
            cache_evaluation=True,
        ).best_candidate["skill"]
        yield skill, adapter.executions


def stages_of(name):
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))


def learn(command):
    writer, stages = Writer(command, WRITER_SECONDS), []
    for skill, executions in (with_gepa if arm.startswith("gepa") else with_sspe)(writer):
        spent = {"executions": executions, "calls": writer.calls, "tokens": writer.tokens}
        stages.append({"skill": skill, **spent})
        (folder / f"{arm}.json").write_text(json.dumps(stages, indent=1), encoding="utf-8")


def passes(skill, among):
    return [result.passed for result in results(skill.strip(), tasks("held_out", among))]


def score():
    """Forgetting is the mean loss of the earlier groups from their best stage, in points."""
    finals = {}
    for name in ("start", *ARMS):
        if name != "start" and not (folder / f"{name}.json").exists():
            continue
        stages = stages_of(name) if name != "start" else [{"skill": NEUTRAL_TEXT}]
        last = stages[-1]
        history = {g: [] for g in groups}
        for number, stage in enumerate(stages, GROUPS + 1 - len(stages)):
            for group in groups[:number]:
                history[group].append(passes(stage["skill"], [group]))
        finals[name] = final = [passed for runs in history.values() for passed in runs[-1]]
        losses = [max(map(fmean, runs)) - fmean(runs[-1]) for runs in history.values() if runs[1:]]
        print(
            f"{name}: {sum(final)} of {len(final)};",
            {g: [sum(run) for run in runs] for g, runs in history.items()},
            f"forgetting {100 * fmean(losses):.1f};" if losses else "",
            {key: value for key, value in last.items() if key != "skill"},
            f"skill tokens {count_tokens(last['skill'])}",
        )
        for other in [o for o in ("start", "sspe") if o in finals and o != name]:
            c = compare(finals[other], final)
            print(f"  against {other}: {c.after - c.before:+.1%} ({c.low:+.1%} to {c.high:+.1%})")


(folder / "replies").mkdir(parents=True, exist_ok=True)
try:
    score() if arm == "score" else learn(sys.argv[4])
finally:
    run_blocking(model.close())
