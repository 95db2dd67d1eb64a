"""Begin a run, or square a resumed one with what the user gave this time."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sspe.adapters.models import is_embedded
from sspe.core.entries import Findings
from sspe.core.errors import InputError
from sspe.core.events import Notice
from sspe.core.options import flag
from sspe.core.skill import MAIN, Skill, neutral_skill
from sspe.session.settings import OPTIONS, Settings, make_settings
from sspe.store.folder import Run
from sspe.store.journal import Setup
from sspe.store.skill_files import read_skill

SkillSource = str | os.PathLike[str] | Skill | None


@dataclass(frozen=True)
class GivenSkill:
    skill: Skill
    source: str | None = None


def given_skill(source: SkillSource) -> GivenSkill | None:
    """A path; or, from Python, the text itself if it has a line break."""
    if source is None or isinstance(source, Skill):
        return GivenSkill(source) if source else None
    if isinstance(source, str) and (not source or "\n" in source):
        return GivenSkill(Skill.of(source))
    if isinstance(source, str) and " " in source and not os.path.exists(os.path.expanduser(source)):
        raise InputError(
            f"There is no skill at {source!r:.200}. Check the path; from Python, a skill's own "
            "text needs a line break."
        )
    return GivenSkill(read_skill(Path(source)), str(Path(source).expanduser().resolve()))


def settings_for(options: Mapping[str, Any], setup: Setup | None) -> Settings:
    return make_settings(options, setup.settings if setup else None)


def with_writer(settings: Settings) -> Settings:
    """The default writer follows the model, so it is chosen anew each time and not remembered."""
    default = "guided" if is_embedded(settings.model) else "rewrite"
    return replace(settings, writer=settings.writer or default)  # type: ignore[arg-type]


def open_or_begin(
    run: Run, settings: Settings, given: GivenSkill | None, *, adopt: bool = False
) -> None:
    if adopt and not given:
        raise InputError("--adopt takes in your own version of the skill. Name it with --skill.")
    source = run.remembered(given.source) if given and given.source else None
    if not run.begun:
        skill = given.skill if given else neutral_skill()
        if skill.tokens > settings.max_skill_tokens:
            raise InputError(
                f"The skill is about {skill.tokens} tokens long, over the cap of "
                f"{settings.max_skill_tokens}. Raise --max-skill-tokens."
            )
        setup = Setup(
            settings=settings.stored(),
            skill_source=source,
            source_digest=skill.digest if given else None,
        )
        run.begin(setup, skill, skill.lines() if given else ())
        return
    setup = run.setup
    _name_changes(run, setup.settings, settings.stored())
    changes: dict[str, Any] = {"settings": settings.stored()}
    if given and _join(run, given.skill, adopt=adopt):
        changes["source_digest"] = given.skill.digest
        # The run's own copy is the same text, but no place to export to.
        if source not in (None, ".", MAIN):
            changes["skill_source"] = source
    run.record_setup(setup.model_copy(update=changes))


def _name_changes(run: Run, old: dict[str, Any], new: dict[str, Any]) -> None:
    changed = {name: old.get(name, OPTIONS[name].default) for name in new}
    changed = {name: value for name, value in changed.items() if value != new[name]}

    def change(name: str) -> str:
        return f"{flag(name)} was {changed[name]!r} and is now {new[name]!r}"

    fixed = [name for name in changed if OPTIONS[name].metadata["memory"] == "fixed"]
    if fixed and not _untouched(run):
        raise InputError(
            f"{'; '.join(map(change, fixed))}. That is fixed. Put it back, or use a new --run."
        )
    if changed:
        run.emit(
            Notice(
                f"Changed settings: {'; '.join(map(change, changed))}. "
                "Sealed steps and planned batches stand. "
                "Results of another agent or scorer are not reused."
            )
        )


def _untouched(run: Run) -> bool:
    """As when a process that only reports was the first to open the run."""
    return not (run.journal.snapshot().entry or run.journal.count("task"))


def _join(run: Run, skill: Skill, *, adopt: bool) -> bool:
    """Whether the run now builds on this version of the user's own skill."""
    last_read = run.setup.source_digest
    if skill.digest == run.skill.digest:
        return True
    if skill.digest == last_read:  # the same command again
        if adopt:
            run.emit(
                Notice(
                    "--skill is as the run last saw it, so there is no edit to adopt. "
                    "To go back to it, use sspe rollback."
                )
            )
        return True
    if adopt or (last_read is None and _untouched(run)):
        entry = run.seal("edit", skill, Findings(reason="the user's own version of the skill"))
        run.emit(Notice(f"Your skill joined the run as entry {entry.number}."))
        return True
    cure = (
        "Add --adopt to go on from your version (it replaces the run's current skill, which "
        "stays in the history), leave --skill out to go on from the run's, or use a new --run."
    )
    if earlier := [e.number for e in run.journal.entries() if e.skill == skill.digest]:
        run.emit(
            Notice(f"--skill is entry {earlier[0]}'s, and the run goes on from its own. {cure}")
        )
        return False
    cause = (
        "--skill has changed since this run read it"
        if last_read
        else "This run began without --skill"
    )
    raise InputError(f"{cause}. {cure}")
