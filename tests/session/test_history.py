"""log, diff, blame, rollback and export, and hand edits that join a run."""

import shutil
from pathlib import Path

import pytest
from runs import RUN, read, write
from skills_ref import read_properties, validate
from world import TOPICS, World, agent, make_tasks

import sspe
from sspe.store.folder import Run
from sspe.store.skill_files import read_skill

OWN = "---\nname: mine\ndescription: Handles items.\n---\n\nBe brief.\n"


def evolve(topics=3, world=None, **options):
    tasks = make_tasks(TOPICS[:topics])
    return sspe.evolve(tasks, run="run", model=world or World(), agent=agent, **options)


def main_text(result):
    assert result.skill.endswith("# references/notes.md\nA note.\n")
    return read(result.skill_path)


@pytest.fixture
def own():
    write("mine/SKILL.md", OWN)
    write("mine/references/notes.md", "A note.\n")
    return main_text(evolve(skill="mine"))


def kinds(cli):
    return [entry["kind"] for entry in cli("log", *RUN, "--json").json["entries"]]


def authors(cli):
    return {line["text"]: line["entry"] for line in cli("blame", *RUN, "--json").json["lines"]}


def test_log_and_diff(cli):
    evolve(world=World(harms=lambda known: known[0]))
    entries = cli("log", *RUN, "--json").json["entries"]
    assert [(e["committed"], e["projections"]) for e in entries[1:3]] == [(True, 0), (True, 1)]
    assert (list(entries[2]["fixed"]), entries[2]["broke"]) == (["team1"], {})
    assert "broke 12 in team0" in cli("log", *RUN).out

    def added(*words):
        lines = cli("diff", *words, *RUN).out.splitlines()
        return [line[6:-1] for line in lines if line.startswith("+Know")]

    assert (added(), added(2), added(1, 3)) == (TOPICS[:3], ["birch"], ["birch", "cedar"])
    assert added("run@2") == ["cedar"]


@pytest.mark.parametrize("edit", ["", "Be kind.\n"])
def test_rollback_adds_an_entry_and_can_be_undone(cli, own, edit):
    assert cli("rollback", 1, *RUN).status == 0
    assert "birch" not in read("run/SKILL.md")
    cli("rollback", *RUN)
    assert read("run/SKILL.md") == own
    assert kinds(cli) == ["start", "step", "step", "step", "rollback", "rollback"]
    assert authors(cli)["Know birch."] == 2
    cli("rollback", 1, *RUN)
    write("run/SKILL.md", read("run/SKILL.md") + edit)
    resumed = evolve(4, skill="mine").skill
    assert [topic for topic in TOPICS if topic in resumed] == ["amber", "delta"]


def test_rollback_loses_no_hand_edit(cli, own):
    write("run/SKILL.md", own + "Be kind.\n")
    cli("rollback", 0, *RUN)
    assert "+Be kind." in cli("diff", 4, *RUN).out


@pytest.mark.parametrize("where", ["run", "mine"])
def test_a_hand_edit_becomes_the_parent(cli, own, where):
    moved = own.replace("Know amber.\n", "") + "Know amber.\nBe kind.\n"
    write(f"{where}/SKILL.md", moved)
    result = evolve(4, skill="mine", adopt=where == "mine")
    assert main_text(result) == moved + "Know delta.\n"
    assert kinds(cli)[4:] == ["edit", "step"]
    assert (authors(cli)["Be kind."], authors(cli)["Know amber."]) == (4, 1)


def test_export_to_the_own_file_works_again_and_again(cli, own):
    assert read("mine/SKILL.md") == OWN
    assert cli("export", *RUN).status == 0
    assert read("mine/SKILL.md") == own
    later = main_text(evolve(4))
    assert main_text(evolve(4, skill="mine", adopt=True)) == later  # the export is no hand edit
    assert cli("export", *RUN).status == 0
    assert read("mine/SKILL.md") == later
    assert validate(Path("mine")) == []
    cli("export", "--entry", 0, *RUN)
    assert read("mine/SKILL.md") == OWN


def test_export_shows_both_sides_of_a_conflict_and_writes_nothing(cli, own):
    write("mine/SKILL.md", edited := OWN + "Mine.\n")
    write("run/references/notes.md", "Another note.\n")
    ran = cli("export", *RUN)
    assert ran.status == 2
    assert all(shown in ran.err for shown in ("Mine.", "Know amber.", "--adopt"))
    assert (read("mine/SKILL.md"), read("mine/references/notes.md")) == (edited, "A note.\n")
    assert cli("export", "--force", *RUN).status == 0
    assert read("mine/SKILL.md") == own


def test_export_merges_with_edits_elsewhere_and_never_undoes_them(cli, own):
    write("mine/SKILL.md", OWN.replace("Be brief.", "Be kind.\nBe brief."))
    Path("mine/references/notes.md").unlink()
    for topics in (3, 4):
        evolve(topics)
        assert "Your own edits were kept" in cli("export", *RUN).err
    merged = own.replace("Be brief.", "Be kind.\nBe brief.") + "Know delta.\n"
    assert (read("mine/SKILL.md"), Path("mine/references/notes.md").exists()) == (merged, False)
    assert evolve(4, skill="mine", adopt=True).skill == merged


def test_export_keeps_a_plain_files_line_endings(cli):
    Path("prompt.txt").write_bytes(b"Be brief.\r\n")
    evolve(1, skill="prompt.txt")
    assert [cli("export", *RUN).status for _ in range(2)] == [0, 0]
    assert Path("prompt.txt").read_bytes() == b"Be brief.\r\nKnow amber.\r\n"


@pytest.mark.parametrize(
    "head",
    [
        "",
        "---\nname: Other Name\ndescription: 'Use: a --- b'\nallowed-tools: [Read, Grep]\n---\n",
        "---\ndescription: >\n  Two\n  lines\nversion: 2\nmetadata:\n  tags: [a]\n---\n",
    ],
)
def test_an_exported_folder_is_valid(cli, head):
    write("mine/SKILL.md", head + "Be brief.\n")
    write("mine/scripts/run.sh", "#!/bin/sh\n")
    evolve(1, skill="mine")
    assert cli("export", "out/item-desk", *RUN).status == 0
    assert validate(Path("out/item-desk")) == []
    assert read("out/item-desk/SKILL.md").endswith("Be brief.\nKnow amber.\n")
    assert read("out/item-desk/scripts/run.sh") == "#!/bin/sh\n"


def test_a_second_export_to_a_folder_keeps_its_description_and_edits(cli):
    evolve(1)
    cli("export", "desk", "--description", "Use for: items", *RUN)
    evolve(2)
    assert cli("export", "desk", *RUN).status == 0
    assert read_properties(Path("desk")).description == "Use for: items"
    assert "birch" in read("desk/SKILL.md")
    write("desk/SKILL.md", read("desk/SKILL.md") + "Mine.\n")
    assert cli("export", "desk", *RUN).status == 0
    assert read("desk/SKILL.md").endswith("Mine.\n")
    write("desk/SKILL.md", undone := read("desk/SKILL.md").replace("Know birch.\nMine.\n", ""))
    assert (cli("export", "desk", *RUN).status, read("desk/SKILL.md")) == (0, undone)
    write("other/SKILL.md", "Not the run's.\n")
    assert cli("export", "other", *RUN).status == 2


def test_a_busy_run_can_be_read_but_not_changed(cli, own, monkeypatch):
    monkeypatch.setattr("sspe.session.history.log.PATIENCE", 0.1)
    with Run(Path("run")) as run, run.locked():
        reads = [["log"], ["diff"], ["blame"], ["report"], ["export", "copy"]]
        assert [cli(*words, *RUN).status for words in reads] == [0] * 5
        assert [cli(word, *RUN).status for word in ("rollback", "export")] == [2, 2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["rollback", 9, *RUN], "0 to 1"),
        (["diff", 9, *RUN], "no entry 9"),
        (["log"], "--run"),
        (["blame", "--run", "nowhere"], "holds no run"),
        (["export", *RUN], "Name a folder"),
        (["export", "My Skill", *RUN], "my-skill"),
        (["export", "run", *RUN], "own copy"),
        (["export", "desk", "--description", "x" * 1025, *RUN], "1024"),
        (["report", "--out", "run/SKILL.md", *RUN], ".html"),
    ],
)
def test_bad_input(cli, words, cause):
    evolve(1)
    ran = cli(*words)
    assert ran.status == 2
    assert cause in ran.err
    assert [path.name for path in Path().iterdir()] == ["run"]


def test_a_copied_project_exports_into_its_own_file(cli, own):
    for name in ("run", "mine"):
        shutil.copytree(name, f"copy/{name}")
    assert cli("export", "--run", "copy/run").status == 0
    assert (read("mine/SKILL.md"), read("copy/mine/SKILL.md")) == (OWN, own)


def test_a_moved_skill_is_asked_for_and_not_made_again(cli, own):
    Path("mine").rename("moved")
    assert (cli("export", *RUN).status, Path("mine").exists()) == (2, False)
    evolve(skill="moved")
    assert cli("export", *RUN).status == 0
    assert read("moved/SKILL.md") == own


def test_an_edit_that_undoes_the_last_step_joins_the_run(own):
    write("run/SKILL.md", undone := own.replace("Know cedar.\n", ""))
    assert main_text(evolve()) == undone


def test_a_crash_between_a_seal_and_its_write_is_no_edit(cli, monkeypatch):
    evolve(1)
    with monkeypatch.context() as patch:
        patch.setattr(Run, "_set_aside_edits", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            evolve(2)
    assert "birch" not in read("run/SKILL.md")
    assert "birch" in evolve(2).skill == read("run/SKILL.md")
    assert "edit" not in kinds(cli)


def test_export_does_not_undo_the_removal_of_what_it_wrote(cli, own):
    cli("export", *RUN)
    write("mine/SKILL.md", undone := own.replace("Know cedar.\n", ""))
    assert main_text(evolve(skill="mine")) == own
    assert (cli("export", *RUN).status, read("mine/SKILL.md")) == (0, undone)
    assert main_text(evolve(skill="mine", adopt=True)) == undone


def test_a_new_file_joins_if_the_skill_names_it(cli, own):
    write("run/SKILL.md", own + "See references/new.md.\n")
    write("run/references/new.md", "New.\n")
    write("run/scripts/unrelated.sh", "true\n")
    assert "SKILL.md, references/new.md in run has not joined" in cli("diff", *RUN).err
    cli("export", *RUN)
    assert read("mine/references/new.md") == "New.\n"
    assert not Path("mine/scripts").exists()
    cli("export", "--entry", 0, *RUN)
    assert (read("mine/SKILL.md"), read("mine/references/new.md")) == (OWN, "New.\n")


def test_a_binary_file_that_is_replaced_in_the_run_joins_it(cli):
    write("mine/SKILL.md", OWN)
    write("mine/assets/font.bin", "")
    Path("mine/assets/font.bin").write_bytes(b"\xff1")
    evolve(1, skill="mine")
    Path("run/assets/font.bin").write_bytes(b"\xff2")
    cli("export", *RUN)
    assert Path("mine/assets/font.bin").read_bytes() == b"\xff2"


def test_a_check_repairs_texts_inside_a_file_in_a_copy_of_it():
    write("old.yaml", "a: |\n  Know amber.\nb: Be brief.\n")
    write("new.yaml", edit := "a: |  # ours\n  Know amber.\n  Know birch.\n  Forget amber.\nb: 1\n")
    options = {"repair": True, "model": World(), "agent": agent}
    repair = sspe.check("old.yaml:a", "new.yaml:a", make_tasks(), **options).repair
    assert read(repair.path) == edit.replace("  Forget amber.\n", "")


def test_texts_inside_files_are_exported_and_the_next_run_goes_on(cli):
    write("app.py", code := 'import os\n\nMAIN = """\\\nBe brief.\n"""  # ours\n')
    evolve(1, skill="app.py:MAIN")
    write("app.py", code := code.replace("os", "sys"))
    for topics, learnt in ((2, "Know amber.\n"), (3, "Know amber.\nKnow birch.\n")):
        assert cli("export", *RUN).status == 0
        assert read("app.py") == code.replace("brief.\n", f"brief.\n{learnt}")
        evolve(topics, skill="app.py:MAIN")
    assert "edit" not in kinds(cli)


@pytest.mark.parametrize("edit", ["", "Mine.\n"])
def test_an_export_that_an_earlier_release_did_not_store_is_built_on(cli, own, edit):
    write("mine/SKILL.md", exported := OWN + "Know amber.\n\n")
    with Run(Path("run")) as run:
        digest = read_skill(Path("mine")).digest
        run.record_setup(run.setup.model_copy(update={"source_digest": digest}))
    write("mine/SKILL.md", exported + edit)
    expected = (2, exported + edit) if edit else (0, own + "\n")
    assert (cli("export", *RUN).status, read("mine/SKILL.md")) == expected
