"""Executions on Dask workers, on loopback."""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import distributed
import psutil
import pytest
from standins import KEY, dead_address
from world import World, agent, make_tasks, write_tasks

import sspe
from sspe.core.data import Execution
from sspe.core.errors import BudgetReached, InputError, Unavailable
from sspe.core.events import Phase
from sspe.runtime.blocking import LoopThread
from sspe.runtime.cluster import driver
from sspe.runtime.cluster.worker import LOOPBACK_ONLY
from sspe.store.folder import Run

TASKS = [{"input": str(number), "expected": "ok"} for number in range(12)]
PLAIN_WORKER = f"""
import asyncio, sys, distributed

async def serve():
    options = dict(nthreads=8, memory_limit=0, local_directory=".", **{LOOPBACK_ONLY!r})
    async with distributed.Worker(sys.argv[1], **options) as worker:
        await worker.finished()

asyncio.run(serve())
"""


@pytest.fixture(autouse=True)
def patient_with_a_busy_machine(monkeypatch):
    monkeypatch.setattr(driver, "CONNECT_SECONDS", 60)
    monkeypatch.setattr(driver, "SILENT_SECONDS", 300)


def start_scheduler():
    async def start():
        return await distributed.Scheduler(port=0, **LOOPBACK_ONLY)

    loop = LoopThread()
    return loop, loop.run(start())


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    """A scheduler, and one worker with a folder and a key of its own."""
    loop, scheduler = start_scheduler()
    folder = tmp_path_factory.mktemp("worker")
    command = [sys.executable, "-c", PLAIN_WORKER, scheduler.address]
    env = {"PATH": os.environ["PATH"], "SSPE_API_KEY": KEY}
    with subprocess.Popen(command, cwd=folder, env=env) as process:
        yield SimpleNamespace(address=scheduler.address, pid=process.pid)
        process.kill()
    loop.run(scheduler.close())
    loop.close()


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


def hiding(*names):
    """Removes files once the driver has read them, as a worker elsewhere would not have them."""

    def listen(event):
        if isinstance(event, Phase) and event.text.startswith("Connecting"):
            for name in names:
                Path(name).unlink()

    return listen


def test_source_skill_and_files_travel_and_an_edit_arrives(remote, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("note.txt", "größe")
    task = {"input": "Read it", "expected": "x", "files": ["note.txt"]}
    for version in ("first", "the second"):
        write("companion.py", f"VERSION = {version!r}")
        write(
            "agent.py",
            f"# {version}\nimport os, pathlib, companion\ndef run(skill, task):\n"
            "    note = pathlib.Path(task.files[0]).read_text(encoding='utf-8')\n"
            "    key = os.environ['SSPE_API_KEY']\n"
            "    return f'{companion.VERSION}|{skill.strip()}|{note}|{os.getpid()}|{key}'\n",
        )
        result = sspe.evaluate(
            write_tasks(Path("tasks.jsonl"), [task]),
            skill="Be brief.\n",
            agent="py:agent.py:run",
            cluster=remote.address,
            on_event=hiding("agent.py", "companion.py"),
        )
        del sys.modules["companion"]
        assert result.results[0].output == f"{version}|Be brief.|größe|{remote.pid}|[redacted]"


def test_a_commands_script_travels(remote):
    write("agent.sh", "echo ok")
    options = {"agent": "cmd:sh agent.sh", "on_event": hiding("agent.sh")}
    assert sspe.evaluate(TASKS[:2], cluster=remote.address, **options).accuracy == 1


def test_the_executor_is_checked_and_called_with_the_workers_key(remote, serve):
    keys = []
    server = serve(intercept=lambda handler, body: keys.append(handler.headers["Authorization"]))
    options = {"skill": "Know amber.\n", "cluster": remote.address, **server.options}
    result = sspe.evaluate(make_tasks()[:3], **options)
    assert (result.accuracy, result.tokens, keys) == (1, 4 * 15, [f"Bearer {KEY}"] * 4)


def test_a_workers_wrong_key_is_status_3(remote, serve, cli, task_file):
    server = serve(intercept=lambda handler, body: handler.answer(401, {"error": KEY}))
    ran = cli("eval", task_file, "--cluster", remote.address, *server.flags)
    assert (ran.status, len(server.requests), KEY in ran.err) == (3, 1, False)
    assert "On a worker" in ran.err


def test_budgets_hold_and_the_run_goes_on_without_the_cluster(remote):
    options = {"tasks": make_tasks(), "model": World(), "agent": agent}
    with pytest.raises(BudgetReached) as caught:
        sspe.evolve(run="run", cluster=remote.address, max_rollouts=21, **options)
    assert caught.value.so_far["rollouts"] == 21
    resumed, alone = (sspe.evolve(run=run, max_rollouts=999, **options) for run in ("run", "alone"))
    assert (resumed.skill, resumed.rollouts) == (alone.skill, alone.rollouts)


def test_a_worker_tells_which_parts_it_read_and_how_long_it_took(remote):
    def first_part(skill, task):
        return skill["first"].strip()

    options = {"agent": first_part, "model": World(), "method": "static"}
    sspe.evolve(make_tasks(), run="run", skill={"first": "no\n", "second": "a\n"}, **options)
    remotely = {"run": "run", "agent": first_part, "cluster": remote.address}
    spent = [
        sspe.evaluate(TASKS[:3], skill={"first": first, "second": second}, **remotely).rollouts
        for first, second in (("ok\n", "a\n"), ("ok\n", "b\n"), ("other\n", "b\n"))
    ]
    assert spent[1:] == [0, 3]
    with Run(Path("run")) as run:
        last = run.journal.last("execution", Execution)
    assert (last.read, last.seconds > 0) == (("first",), True)


def test_a_killed_worker_changes_no_result_and_its_runs_count():
    write(
        "agent.py",
        "import os\ndef run(skill, task):\n"
        "    with open('calls', 'a') as calls:\n        print(task.input, file=calls)\n"
        f"    on_a_worker = os.getpid() != {os.getpid()}\n"
        "    if task.input == '5' and on_a_worker and not os.path.exists('killed'):\n"
        "        open('killed', 'w').close()\n        os.kill(os.getpid(), 9)\n"
        "    return 'ok'\n",
    )
    before, listening = set(psutil.Process().children()), set()

    def look(event):
        if isinstance(event, Phase) and "is ready" in event.text:
            for process in {psutil.Process(), *psutil.Process().children()} - before:
                listening.update(c.laddr.ip for c in process.net_connections() if not c.raddr)

    options = {"agent": "py:agent.py:run", "model": World(), "concurrency": 1}
    spent = sspe.evolve(make_tasks(), run="run", model=World(), agent=agent).rollouts
    spent += sspe.evaluate(TASKS[:1], run="run", **options).rollouts
    with pytest.raises(BudgetReached):  # one run short, as the lost one counts
        sspe.evaluate(
            TASKS, run="run", cluster="local:2", max_rollouts=spent + 11, on_event=look, **options
        )
    assert sspe.evaluate(TASKS, run="run", **options).accuracy == 1
    calls = Path("calls").read_text(encoding="utf-8").split()
    assert calls == [str(number) for number in sorted([*range(12), 5])]
    assert listening == {"127.0.0.1"}
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize("kind", ["closed", "silent"])
def test_an_address_without_a_scheduler_is_status_3(kind, monkeypatch):
    monkeypatch.setattr(driver, "CONNECT_SECONDS", 0.2)
    with dead_address(kind) as url, pytest.raises(Unavailable, match="No Dask scheduler"):
        sspe.evaluate(TASKS, agent=agent, cluster=url.replace("http", "tcp"))


def test_a_cluster_without_workers_or_whose_scheduler_dies_is_status_3(monkeypatch):
    loop, scheduler = start_scheduler()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "SILENT_SECONDS", 0.5)
        with pytest.raises(Unavailable, match=r"no worker|does not answer"):
            sspe.evaluate(TASKS, agent=agent, cluster=scheduler.address)

    async def staff():
        return await distributed.Worker(scheduler.address, **LOOPBACK_ONLY)

    def end_the_scheduler(event):
        if getattr(event, "rollouts", 0) == 1:
            asyncio.run_coroutine_threadsafe(scheduler.close(), loop.loop)

    monkeypatch.setattr(driver, "SILENT_SECONDS", 8)
    worker = loop.run(staff())
    many = [{"input": f"Handle {number}", "expected": "ok"} for number in range(2000)]
    with pytest.raises(Unavailable, match="scheduler"):
        sspe.evaluate(
            many,
            agent=lambda skill, task: "ok",
            cluster=scheduler.address,
            on_event=end_the_scheduler,
        )
    loop.run(worker.close())
    loop.close()


def test_a_local_cluster_admits_no_other_client():
    async def join():
        cluster = driver.Cluster("local:1", 1, lambda event: None)
        try:
            await cluster.check([], print)
            address = cluster._client.scheduler.address
            for protocol, security in (("tcp", None), ("tls", distributed.Security.temporary())):
                with pytest.raises((OSError, RuntimeError)):
                    await distributed.Client(
                        address.replace("tls", protocol),
                        asynchronous=True,
                        timeout=0.5,
                        security=security,
                    )
        finally:
            await cluster.close()

    asyncio.run(join())


def test_bad_input_is_refused_before_anything_starts():
    lock = threading.Lock()
    for options, cause in (
        ({"cluster": "local:0", "agent": agent}, "from 1 to"),
        ({"cluster": "local", "agent": agent}, "from 1 to"),
        ({"cluster": "local:2"}, "embedded"),
        ({"cluster": "local:2", "agent": lambda skill, task: lock}, "cannot be sent"),
        ({"cluster": "nonsense", "agent": agent}, "tcp://HOST"),
    ):
        with pytest.raises(InputError, match=cause):
            sspe.evaluate(TASKS, **options)
