"""--project and pytest:PATH, on small applications that know nothing of sspe."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import sspe
from sspe.core.errors import InputError, Unavailable
from sspe.extend import Update
from sspe.runtime.blocking import run_blocking
from sspe.runtime.rollouts import Job
from sspe.session.evaluate import select

PART = {"p": "shop/app.py:PROMPT"}
SUITE = """
import os, app, pytest

@pytest.fixture(scope="session")
def reply():
    with open(os.environ["STARTS"], "a") as file:
        file.write(app.PROMPT + "|")
    return app.PROMPT

@pytest.fixture(scope="module")
def untidy():
    yield
    raise OSError("This teardown is no fault of the next file's tests.")

@pytest.mark.parametrize("word", ["red", "green", "blue"])
def test_knows(word, reply, untidy):
    assert word in reply
"""


def write(files, folder="shop"):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text, encoding="utf-8")


def git(*words, folder="shop"):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    return subprocess.check_output([*command, *words], text=True).strip()


def commit(files):
    write(files)
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "A change")
    return git("rev-parse", "--short", "HEAD")


def state():
    return {
        p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in Path("shop").rglob("*")
    }


def outputs(tasks, **options):
    tasks = [{"expected": "-"} | ({"input": t} if isinstance(t, str) else t) for t in tasks]
    found = sspe.evaluate(tasks, project=Path("shop"), concurrency=1, **options)
    return [result.output for result in found.results]


class Append:
    needs_model = False

    async def step(self, step):
        return Update(step.skill.with_parts({"p": "red and\n'green'"}))


@pytest.fixture(autouse=True)
def shop(isolated, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("STARTS", os.path.abspath("starts"))
    write({"app.py": 'PROMPT = "red"  # the prompt\n'})


def test_each_execution_gets_a_clean_copy_without_ignored_files_or_answers():
    script = "echo $PWD $(cat note) $(LC_ALL=C ls); echo changed > alias; mkdir -p a/b; rm app.py"
    write({"go.sh": script, "note": "first", ".gitignore": "*.key\n", "a.key": "secret"})
    rows = "".join(json.dumps({"input": name, "expected": "-"}) + "\n" for name in "ab")
    write({"tasks.jsonl": rows, "old-run/journal.sqlite": ""})
    Path("shop/alias").symlink_to(Path("shop/note").resolve())
    before = state()
    found = sspe.evaluate(
        "shop/tasks.jsonl", project="shop", skill=PART, agent="cmd:sh go.sh", concurrency=1
    )
    first, second = (result.output for result in found.results)
    assert first == second  # the same folder, put back as it was
    assert first.split()[1:] == ["first", "alias", "app.py", "go.sh", "note"]
    assert state() == before


def test_a_function_imports_the_copy_with_the_projects_python_and_packages():
    venv.create("shop/.venv", symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": "shop/.venv"})
    write({"only_here.py": "", "shop.pth": str(Path("shop/lib").resolve())}, packages)
    agent = "import only_here, words\nasync def run(skill, task):\n print(1)\n return words.P"
    commit({"lib/words.py": 'P = "old"', "agent.py": agent, ".gitignore": ".venv"})
    write({"lib/words.py": 'P = "new"'})
    before = state()
    assert outputs("a", skill="git:HEAD:shop/lib/words.py:P", agent="py:agent.py:run") == ["old"]
    assert state() == before


def test_a_function_object_is_imported_anew_or_refused(monkeypatch):
    agent = "import app, enum\ndef run(skill, task): return enum.Enum('E', {'a': app.PROMPT}).a"
    commit({"shop_agent.py": agent})
    write({"app.py": 'PROMPT = "blue"'})
    monkeypatch.syspath_prepend("shop")
    function = __import__("shop_agent").run
    del sys.modules["app"]
    assert outputs("!", skill="git:HEAD:shop/app.py:PROMPT", agent=function) == ["red"]
    with pytest.raises(InputError, match="anew in each copy"):
        outputs("a", skill=PART, agent=lambda skill, task: "")


def test_a_changed_project_is_a_new_agent_but_an_export_is_not(cli):
    write({"go.sh": "cat app.py"})
    tasks = [{"input": f"task {n}", "expected": "green"} for n in range(4)]
    options = {"agent": "cmd:sh shop/go.sh", "scorer": "contains", "no_split": True}
    run = "shop/run"
    sspe.evolve(tasks, run=run, project="shop", skill=PART, method=Append(), **options)
    assert "green" not in Path("shop/app.py").read_text(encoding="utf-8")
    assert cli("export", "--run", run).status == 0
    assert "green" in Path("shop/app.py").read_text(encoding="utf-8")
    assert (sspe.evaluate(run=run).reused, sspe.evaluate(run=run).accuracy) == (4, 1)
    write({"app.py": Path("shop/app.py").read_text(encoding="utf-8") + "LIMIT = 2\n"})
    assert sspe.evaluate(run=run).reused == 0


def test_a_task_is_replayed_at_its_commit():
    first = commit({"go.sh": "echo $(cat v RULES.md) $(git remote); echo x >> v", "v": "one\n"})
    second = commit({"v": "two\n"})
    write({"v": "three\n", "RULES.md": "rule"})
    before = state()
    tasks = [{"input": "a", "commit": name} for name in (first, second, None)]
    tasks.append({"input": "b", "commit": first})
    found = outputs(tasks, skill="shop/RULES.md", agent="cmd:sh go.sh")
    assert found == ["one rule", "two rule", "three rule", "one rule"]
    assert state() == before
    with pytest.raises(InputError, match=r"task 1, field 'commit'.*no commit abcdef0"):
        outputs([{"input": "a", "commit": "abcdef0"}], agent="cmd:sh go.sh")


@pytest.mark.parametrize(("client", "file"), [("claude", "CLAUDE.md"), ("codex", "AGENTS.md")])
def test_a_coding_agent_reads_the_skill_once_from_the_copy(mock, client, file):
    old = commit({"version": "the-first-version"})
    commit({"version": "later", file: "Mind the pnpm rule.\n"})
    mock.script = lambda asked: asked.results[0] if asked.results else asked.shell("cat version")
    [output] = outputs([{"input": "Go.", "commit": old}], skill=f"shop/{file}", agent=client)
    assert "the-first-version" in output
    assert mock.asked[0].text.count("Mind the pnpm rule.") == 1


def test_a_correction_is_replayed_by_the_command_that_is_printed(cli, mock):
    commit({})
    for words in ("claude -p 'Add zod.'", "claude -p --continue 'no, use pnpm here'"):
        subprocess.run(shlex.split(words), cwd="shop", input=b"", capture_output=True, check=True)
    commit({"CLAUDE.md": "", "later.txt": ""})
    printed = cli("corrections", mock.home / ".claude/projects").err.splitlines()[-1]

    def script(asked):
        if "Add zod." not in asked.prompt and not asked.results:
            return "OK"
        return asked.results[0] if asked.results else asked.shell("ls")

    mock.script, mock.asked = script, []
    more = "--scorer", "py:grade.py:grade", "--method", "static", "--no-split", "--json"
    write({"grade.py": "def grade(task, out): return True"}, ".")
    ran = cli(*shlex.split(printed)[1:], *more)
    assert ran.status == 0, ran.out + ran.err
    [result] = cli("eval", "--run", ran.json["run"], "--json").json["results"]
    assert result["output"].split() == ["CLAUDE.md", "app.py"]


def test_tests_are_tasks_and_files_are_groups(cli):
    more = """
import pytest
@pytest.mark.skipif(True, reason="no")
def test_marked(): pass
def test_first(): pass
def test_late(): pytest.skip("no key")
@pytest.mark.xfail
def test_known(): assert 0
"""
    write(
        {"evals/test_a.py": SUITE, "evals/test_b.py": more, "pytest.ini": "[pytest]\naddopts=-xs"}
    )
    before = state()
    ran = cli("eval", "pytest:evals", "--project", "shop", "--skill", PART["p"], "--json")
    groups = {name: (g["tasks"], g["accuracy"]) for name, g in ran.json["groups"].items()}
    assert groups == {"evals/test_a.py": (3, 1 / 3), "evals/test_b.py": (2, 1 / 2)}
    assert "1 test that pytest skips" in ran.err
    assert Path("starts").read_text(encoding="utf-8") == "red|"
    assert state() == before


def test_check_compares_two_revisions_on_the_tests_that_ran(cli, monkeypatch):
    skips = "def test_skips():\n    if 'red' not in app.PROMPT: pytest.skip()\n"
    commit({"test_a.py": SUITE + skips})
    commit({"app.py": 'PROMPT = "grey"'})
    monkeypatch.chdir("shop")
    ran = cli("check", "git:HEAD^:app.py:PROMPT", "git:HEAD:app.py:PROMPT", "pytest:.", "--json")
    assert (ran.status, ran.json["tasks"]) == (1, 3)
    assert [task["id"] for task in ran.json["broke"]] == ["test_a.py::test_knows[red]"]


@pytest.mark.parametrize(("name", "finding"), [("PROMPT", "safe"), ("UNUSED", "inconclusive")])
def test_check_calls_safe_only_a_text_that_the_tests_depend_on(cli, monkeypatch, name, finding):
    suite = "import app, pytest\n@pytest.mark.parametrize('n', range(30))\n"
    suite += "def test_red(n):\n    assert 'red' in app.PROMPT\n"
    app = 'who = "Ann"\nPROMPT = f"{who} likes red"\nUNUSED = f"{who} likes red"\n'
    commit({"test_a.py": suite, "app.py": app})
    write({"app.py": app.replace("red", "red hats")})
    monkeypatch.chdir("shop")
    ran = cli("check", f"git:HEAD:app.py:{name}", f"app.py:{name}", "pytest:.", "--json")
    assert (ran.status, ran.json["finding"]) == (0, finding)


def test_a_rerun_shares_no_fixture_with_the_first_run():
    write({"test_a.py": SUITE})

    async def play(selection):
        own, tasks = selection.skill, selection.tasks
        other = own.with_parts({"p": "blue"})
        waves = [(own, tasks[:1], 0), (other, tasks, 0), (own, tasks, 0), (own, tasks, 1)]
        async with selection.running():
            for skill, some, replicate in waves:
                await selection.engine.rollouts.run([Job(skill, t, replicate) for t in some])

    with select("pytest:.", None, {"project": "shop"}, print, skill=PART) as selection:
        run_blocking(play(selection))
    assert Path("starts").read_text(encoding="utf-8").replace("\n", "") == "red|blue|red|"


@pytest.mark.parametrize(
    ("test", "skill", "message"),
    [
        ("import missing_module", PART, "(?s)ERROR collecting.*No module named 'missing_module'"),
        ("x = 1", PART, "finds no test"),
        (SUITE, "Some text.\n", "Name each part's place"),
        ("import sys\nsys.path.insert(0, {!r})\nimport app\ndef test(): pass", PART, "itself"),
    ],
    ids=["collection", "empty", "text", "original"],
)
def test_a_suite_that_cannot_judge_the_skill_stops_the_run(test, skill, message):
    write({"evals/test_a.py": test.format(os.path.abspath("shop"))})
    with pytest.raises(InputError, match=message):
        sspe.evaluate("pytest:evals", project="shop", skill=skill)


def test_a_test_that_ends_its_process_fails_alone_and_an_outage_is_no_score():
    write({"test_a.py": "import os\ndef test_a(): os._exit(1)\ndef test_b(): pass"})
    found = sspe.evaluate("pytest:.", project="shop", skill=PART)
    assert (found.tasks, found.accuracy) == (2, 0.5)
    write(
        {
            "test_a.py": "class AuthenticationError(Exception): pass\n"
            "def test(): raise AuthenticationError"
        }
    )
    with pytest.raises(Unavailable, match="AuthenticationError"):
        sspe.evaluate("pytest:.", project="shop", skill=PART)


def test_a_task_file_that_names_pytest_needs_trust(cli):
    write({"test_a.py": "def test_a(): pass"})
    write({"t.jsonl": json.dumps({"input": "test_a.py::test_a", "agent": "pytest"})}, ".")
    words = "eval", "t.jsonl", "--project", "shop", "--skill", PART["p"], "--json"
    assert "--trust" in (ran := cli(*words)).err + ran.out
    assert cli(*words, "--trust").json["accuracy"] == 1


def test_a_copy_has_a_packages_built_modules_and_the_skill_though_git_ignores_them():
    test = "import json, pkg\ndef test(): assert json.load(open('local.json'))['p'] == 'red'"
    write({"pkg/__init__.py": "from . import _version", "pkg/_version.py": "", "test_a.py": test})
    write({"local.json": '{"p": "red"}', ".gitignore": "_version.py\nlocal.json"})
    found = sspe.evaluate("pytest:.", project="shop", skill={"p": "shop/local.json:p"})
    assert found.accuracy == 1


def test_a_key_that_the_copy_lacks_stops_the_run_and_an_unreadable_reply_does_not():
    suite = "import json, os, pytest\n@pytest.mark.parametrize('n', range(6))\ndef test(n): {}"
    write({"test_a.py": suite.format("os.environ['SHOP_API_KEY']")})
    with pytest.raises(Unavailable, match=r"SHOP_API_KEY'\. A copy lacks what git ignores"):
        sspe.evaluate("pytest:.", project="shop", skill=PART)
    write({"test_a.py": suite.format("json.loads('Sure!')['team']")})
    assert sspe.evaluate("pytest:.", project="shop", skill=PART).accuracy == 0
