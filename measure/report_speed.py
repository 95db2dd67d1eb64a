"""How fast the report of a long run opens: python measure/report_speed.py

A scripted method takes 200 steps over 10,000 tasks in 20 groups. Every proposal breaks its own
group, and a repair then mends it, so that each step has two revisions with their diffs and replies.
No two tasks have the same reply.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from axe_playwright_python.sync_playwright import Axe
from report_browsers import chromium, firefox

import sspe
from sspe.core.entries import Capsule
from sspe.extend import Attempt, Check, Findings, PaperGate, Update, strict_gain
from sspe.front.report import render
from sspe.store.folder import Run

PADDING = "Some words to make this as long as an ordinary task or reply. " * 4
OPENINGS = 5
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


async def agent(skill, task):
    group, rule = task.input.split()[:2]
    solved = f"Know {rule}." in skill and f"Forget {group}." not in skill
    return ("right " if solved else "wrong ") + task.input


class Mending:
    needs_model = False

    async def step(self, step):
        task = step.episodes[0].task
        group, rule = task.input.split()[:2]
        bank = step.catalog.bank(step.catalog.handle_of(task))
        attempts = []
        for lines in (f"Know {rule}.\nForget {group}.", f"Know {rule}."):
            skill = step.skill.revised(step.skill.body + lines)
            suite = [Check("current", bank)]
            audits = await PaperGate(step.rollouts).audit(step.skill, skill, suite)
            found = {"summary": f"teach {group}", "audits": audits, "verdict": strict_gain(audits)}
            attempts.append(Attempt(skill=step.keep(skill), **found))
        notes = [Capsule(capability=bank.handle, tasks="Rules.")]
        return Update(skill, step.state, Findings(attempts=attempts, capsules=notes))


def long_run(folder, steps, groups, tasks_a_step=3):
    held_out = max(1, tasks_a_step // 10)
    batch = tasks_a_step - held_out - 1
    tasks = [
        {
            "input": f"g{step % groups} g{step % groups}r{step} {split} {number} {PADDING}",
            "expected": "right",
            "group": f"group {step % groups}",
            "split": split,
        }
        for step in range(steps)
        for number, split in enumerate(["stream"] * batch + ["bank"] + ["held_out"] * held_out)
    ]
    options = {"scorer": "contains", "batch_size": batch, "order": "recurrent", "gate": "paper"}
    return sspe.evolve(tasks, run=folder, method=Mending(), agent=agent, **options)


def serious_findings(page):
    options = {"resultTypes": ["violations"], "preload": False}
    found = Axe().run(page, options=options).response["violations"]
    return [
        (v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")
    ]


def time_opening(name, page, path):
    seconds = []
    for _ in range(OPENINGS):
        page.goto("about:blank")
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        seconds.append(opened - start)
    page.fill("#search", "g1r1 bank")
    page.evaluate(PAINTED)
    print(
        f"{name}: opened and painted in {median(seconds):.2f} s (the median of {OPENINGS}; the "
        f"slowest took {max(seconds):.2f} s); a search typed and answered in "
        f"{time.perf_counter() - opened:.2f} s ({page.inner_text('#found')})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--groups", type=int, default=20)
    parser.add_argument("--run", type=Path, help="keep the run here, and reuse it")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.run or Path(scratch)
        result = long_run(folder, given.steps, given.groups, max(3, given.tasks // given.steps))
        start, path = time.perf_counter(), folder.resolve() / "report.html"
        with Run(folder) as run:
            path.write_text(render(run), encoding="utf-8")
            tasks = len(run.catalog.placements)
        print(f"{result.steps} steps, {result.projections} repairs, {tasks:,} tasks")
        print(f"written in {time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.2f} MB")
        with chromium() as browser:
            page = browser.new_page(offline=True)
            faults = []
            page.on("request", lambda r: r.url == path.as_uri() or faults.append(r.url))
            page.on("console", lambda message: faults.append(message.text))
            time_opening("Chromium", page, path)
            print(f"requests and console messages: {faults}", flush=True)
            print(f"serious findings of axe-core: {serious_findings(page)}")
        if shutil.which("firefox-esr"):
            with firefox(Path(scratch)) as page:
                time_opening("Firefox", page, path)


if __name__ == "__main__":
    main()
