"""Begin a run, or square a resumed one with what the user gave this time."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sspe.core.history import Findings
from sspe.core.skill import Skill, neutral_skill
from sspe.errors import InputError
from sspe.events import Notice
from sspe.journal import Setup
from sspe.models import is_embedded
from sspe.run.folder import Run
from sspe.settings import OPTIONS, Settings, flag, make_settings
from sspe.skill_files import read_skill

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
    if not run.begun:
        skill = given.skill if given else neutral_skill()
        if skill.tokens > settings.max_skill_tokens:
            raise InputError(
                f"The skill is about {skill.tokens} tokens long, over the cap of "
                f"{settings.max_skill_tokens}. Raise --max-skill-tokens."
            )
        setup = Setup(
            settings=settings.stored(),
            skill_source=given.source if given else None,
            source_digest=skill.digest if given else None,
        )
        run.begin(setup, skill, skill.lines() if given else ())
        return
    setup = run.setup
    _name_changes(run, setup.settings, settings.stored())
    changes: dict[str, Any] = {"settings": settings.stored()}
    if given and (adopt or given.skill.digest != setup.source_digest):
        _join(run, given.skill, adopt=adopt, known=given.skill.digest == setup.source_digest)
        changes |= {"skill_source": given.source, "source_digest": given.skill.digest}
    run.record_setup(setup.model_copy(update=changes))


def _name_changes(run: Run, old: dict[str, Any], new: dict[str, Any]) -> None:
    changed = {name: old.get(name, OPTIONS[name].default) for name in new}
    changed = {name: value for name, value in changed.items() if value != new[name]}

    def change(name: str) -> str:
        return f"{flag(name)} was {changed[name]!r} and is now {new[name]!r}"

    if fixed := [name for name in changed if OPTIONS[name].metadata["memory"] == "fixed"]:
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


def _join(run: Run, skill: Skill, *, adopt: bool, known: bool) -> None:
    if known or skill == run.skill:
        return  # the same command again, or a file that was exported from this run
    if adopt:
        entry = run.seal("edit", skill, Findings(reason="a hand edit of the user's own skill"))
        run.emit(Notice(f"Your edited skill joined the run as entry {entry.number}."))
    elif not any(entry.skill == skill.digest for entry in run.journal.entries()):
        raise InputError(
            "--skill has changed since this run read it. Add --adopt to go on from your version "
            "(it replaces the run's current skill, which stays in the history), leave --skill "
            "out to go on from the run's, or use a new --run."
        )
