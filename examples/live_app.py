"""An application that answers tickets and learns from the right answers as they come in.

    python live_app.py TICKETS.jsonl RUN MODEL [BASE_URL]

Each line of TICKETS.jsonl has an `input` and the `expected` answer, which a real application
would learn later, from its user. Stop it at any moment and start it again: nothing is lost.
"""

import json
import sys
from pathlib import Path

import sspe

tickets, run, model, *address = sys.argv[1:]
options = {"model": model, "base_url": address[0] if address else None}


def answer(skill, ticket):
    """Stands for your own code: here, one call of the model with the skill."""

    return sspe.evaluate(ticket, skill=skill, **options).results[0].output


with sspe.Live(run, background=True, **options) as live:
    for line in Path(tickets).read_text(encoding="utf-8").splitlines():
        ticket = json.loads(line)
        skill = live.skill
        output = answer(skill, ticket)
        live.report(
            ticket["input"],
            output,
            expected=ticket["expected"],
            skill=skill,
            group=ticket.get("group"),
        )
        print("reported", ticket["input"], flush=True)
    live.step(flush=True)
    print(live.skill)
