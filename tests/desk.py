"""A scripted help desk with no expected answers, only people's feedback. It proves plumbing.

The starting skill sends everything to support, which is right for logins and wrong for refunds.
The writer's first idea mends refunds and breaks logins.
"""

import json
import random
import re

SKILL = "Send each message to a team.\n"
BROAD, NARROW = "Send everything to billing.", "Send refunds to billing."
TEAMS = {"refund": "billing", "login": "support"}


def questions(count=40):
    return [f"Ticket {n}: a {list(TEAMS)[n % 2]} matter" for n in range(count)]


def team_for(question):
    return TEAMS[question.split()[-2]]


def reply_to(skill, question):
    billing = BROAD in skill or (NARROW in skill and "refund" in question)
    opening = "Over to" if str(skill).strip() == SKILL.strip() else "Passing this to"
    return f"{opening} {'billing' if billing else 'support'}"


async def agent(skill, task):
    return reply_to(skill, task.input)


def feedback_on(question):
    liked = team_for(question) == "support"
    return {"score": True} if liked else {"correction": "This belongs with billing"}


def logged(question, **feedback):
    turns = [("user", question), ("assistant", reply_to(SKILL, question))]
    messages = [{"role": role, "content": text} for role, text in turns]
    return {"messages": messages, **(feedback or feedback_on(question))}


def log(count=40):
    return list(map(logged, questions(count)))


def write(prompt):
    if prompt.startswith(("Propose", "Repair")):
        return f"<skill>\n{SKILL}{BROAD if prompt.startswith('Propose') else NARROW}\n</skill>"
    return json.dumps({"batch": {"tasks": "Any."}, "overall": {"tasks": "Any."}, "ratings": []})


def inside(tag, prompt):
    return re.search(rf"<{tag}[^>]*>(.*?)</{tag}>", prompt, re.DOTALL)[1].strip()


def names_the_same_team(prompt):
    return inside("reply", prompt).split()[-1] == inside("expectation", prompt).split()[-1]


def guessing(seed, share=0.5):
    return lambda prompt: random.Random(f"{seed}{prompt}").random() < share


class Judge:
    """A model as a function, which decides with `passes(prompt)`."""

    def __init__(self, passes=names_the_same_team):
        self.passes, self.prompts = passes, []

    def __call__(self, prompt):
        if not prompt.startswith("Judge"):
            return "OK"
        self.prompts.append(prompt)
        verdict = {"number": 1, "evidence": "The team.", "passed": self.passes(prompt)}
        return json.dumps({"verdicts": [verdict]})


def model(prompt):
    """The writer and the judge in one, for a command line."""
    return Judge()(prompt) if prompt.startswith("Judge") else write(prompt)


def grade(task, output):
    return output.endswith(team_for(task.input))
