"""Load `sspe serve` while it takes steps, and then kill it again and again under load.

python measure/serve_load.py [--seconds 20] [--rate 600] [--kills 20]

A 0 skips that part. It exits with 1 if a report is lost, or if the paced load takes under 500
reports a second, takes no step, or gives the skill in 20 ms or more at the 99th percentile.

The clients run here, on the same cores as the server. Each report is a new task of about 1 kB,
with a wrong reply and an expected answer. The agent and the writer are scripted and instant.
"""

import argparse
import asyncio
import gc
import itertools
import json
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import desk
from serving import DESK_FLAGS, PATIENCE, serving

from sspe.core.observation import Observation
from sspe.store.folder import Run

CONNECTIONS = 32
LOOKS_A_SECOND = 100  # GET /skill
TICKETS = itertools.count()


def report():
    number = next(TICKETS)
    topic = list(desk.TEAMS)[number % 2]
    fields = {
        "input": f"Ticket {number}: {'words of a customer, ' * 20}a {topic} matter",
        "output": "Over to sales",
        "expected": desk.TEAMS[topic],
        "group": topic,
        "trace": ["A step of the agent. " * 25],
    }
    body = json.dumps(fields)
    head = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /reports HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n{body}".encode()


def look():
    return b"GET /skill HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def client(url, make, times, replies):
    """Bare HTTP, since a client library would take more of the cores than the server does.

    `times` says when each request is due. Its latency counts from then, so a stall hides nothing.
    """
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    try:
        for due in times:
            await asyncio.sleep(due - time.perf_counter())
            writer.write(make())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            assert head.startswith(b"HTTP/1.1 200"), body
            replies.append((time.perf_counter() - due, body))
    finally:
        writer.close()


def schedule(seconds, rate=None):
    """Without a rate, each request is due as soon as a client is free."""
    start = time.perf_counter()
    ticks = (start + n / rate for n in itertools.count()) if rate else iter(time.perf_counter, 0)
    return itertools.takewhile(lambda due: due < start + seconds, ticks)


def started(folder):
    skill = folder.with_name("SKILL.md")
    skill.write_text(desk.SKILL, encoding="utf-8")
    return serving(folder, "--skill", skill, "--scorer", "contains", *DESK_FLAGS, SSPE_TOKEN="")


def speed(folder, seconds, rate):
    reports, looks = [], []

    async def load(url):
        times = schedule(seconds, rate)
        clients = [client(url, report, times, reports) for _ in range(CONNECTIONS)]
        await asyncio.gather(client(url, look, schedule(seconds, LOOKS_A_SECOND), looks), *clients)

    with started(folder) as server, Run(folder) as run:
        start = time.perf_counter()
        asyncio.run(load(server.url))
        taken, head = len(reports) / (time.perf_counter() - start), run.journal.head()
    print(
        f"| {f'{rate} a second' if rate else 'As many as it takes'} | {taken:,.0f} | "
        f"{percentiles(reports)} | {percentiles(looks)} | {head.steps} |"
    )
    return taken >= 500 and percentile(looks, 0.99) < 20 and head.steps > 0


def percentile(replies, share):
    return 1000 * sorted(seconds for seconds, _ in replies)[int(share * len(replies))]


def percentiles(replies):
    return f"{percentile(replies, 0.5):.1f} ms, {percentile(replies, 0.99):.1f} ms"


def lost_in_kills(folder, kills, connections=CONNECTIONS):
    """Every other kill spares the learner's process, which must then end by itself."""
    chance, replies = random.Random(0), []

    async def load(server, whole):
        times, before = schedule(PATIENCE), len(replies)
        clients = [client(server.url, report, times, replies) for _ in range(connections)]
        running = asyncio.gather(*clients, return_exceptions=True)
        while len(replies) == before and not running.done():
            await asyncio.sleep(0.01)
        await asyncio.sleep(chance.uniform(0, 1))
        children = psutil.Process(server.process.pid).children()
        for process in [server.process, *children * whole]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert all(isinstance(end, OSError | EOFError) for end in await running), running.result()
        return children

    for number in range(kills):
        with started(folder) as server:
            children = asyncio.run(load(server, number % 2))
        deadline = time.monotonic() + PATIENCE
        while any(map(is_alive, children)):
            assert time.monotonic() < deadline, "a process outlived the server"
            time.sleep(0.05)
    with Run(folder) as run:
        assert run.journal.database.query("PRAGMA integrity_check") == [("ok",)]
        ids = [json.loads(body)["id"] for _, body in replies]
        return len(ids), sum(run.journal.get("inbox", id, Observation) is None for id in ids)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main(seconds, rate, kills):
    gc.disable()  # the clients' own pauses would count as the server's
    fast, lost = True, 0
    with tempfile.TemporaryDirectory() as scratch:
        if seconds:
            print("| Reports offered | Taken a second | Report | `GET /skill` | Steps |")
            print("|---|---|---|---|---|")
            fast = speed(Path(scratch, "paced"), seconds, rate)
            speed(Path(scratch, "flat-out"), seconds, None)
        if kills:
            taken, lost = lost_in_kills(Path(scratch, "killed"), kills)
            print(f"Across {kills} kills, {lost} of {taken:,} acknowledged reports were lost.")
    return fast and not lost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rate", type=int, default=600)
    parser.add_argument("--kills", type=int, default=20)
    sys.exit(0 if main(**vars(parser.parse_args())) else 1)
