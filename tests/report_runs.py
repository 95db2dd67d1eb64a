"""Scripted runs that give the report something to tell."""

import html
import json
import re
from pathlib import Path

from world import TOPICS, World, agent, make_tasks, skill_reply, solve

import sspe
from sspe.front.report import render
from sspe.store.folder import Run


def evolve(topics=3, harms=lambda known: known[0], run="run", **options):
    options = {"model": World(harms), "agent": agent} | options
    return sspe.evolve(make_tasks(TOPICS[:topics]), run=run, **options)


def page_of(run="run", **options):
    with Run(Path(run), reader=True) as opened:
        return render(opened, **options)


def words(section="", run="run", **options):
    """The page's text without its script: all of it, or that of one section."""
    body = page_of(run, **options).partition("<body>")[2].partition("<script")[0]
    if section:
        body = re.search(f'<section id="{section}">.*?</section>', body, re.DOTALL)[0]
    text = re.sub("<[^>]*>", " ", re.sub("</?(a|strong|code)\\b[^>]*>", "", body))
    return " ".join(html.unescape(text).split())


def data(run="run", **options):
    return json.loads(re.search('id="data">(.*?)</script>', page_of(run, **options))[1])


async def fragile(skill, task):
    """Learning birch costs one amber task, and gains another."""
    if task.input.endswith("amber0009") and "Know birch." not in skill:
        return "no idea"
    if task.input.endswith("amber0008") and "Know birch." in skill:
        return "muddled"
    return solve(skill, task.input)


def kept_though_it_broke(run="run", **options):
    """The paper's gate counts net losses, so it keeps step 2. Step 3 is repaired."""
    world = World(lambda known: known[0] if len(known) > 1 else "nothing")
    return evolve(run=run, **{"model": world, "agent": fragile, "gate": "paper"} | options)


def refunds(start, count, answer):
    return [
        {"id": f"r{n}", "input": f"May I return parcel {n} after a month?", "expected": answer}
        | {"group": "refunds"}
        for n in range(start, start + count)
    ]


async def obedient(skill, task):
    return "no" if "Refuse" in skill else "yes"


class Refusing(World):
    def propose(self, prompt):
        return skill_reply(f"Refuse ({len(self.prompts)}).")

    def project(self, prompt):
        return "<no-update>no idea</no-update>"
