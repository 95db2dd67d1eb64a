"""What a person decides about a run: which changes to accept, and which tasks no longer hold."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sspe.core.catalog import Placement
from sspe.core.errors import InputError
from sspe.core.events import StepFinished
from sspe.core.naming import names_of, refuse_shared
from sspe.core.text import counted
from sspe.session.advice import emptied_banks
from sspe.session.session import Session
from sspe.store.folder import PATIENCE


async def approve(session: Session, number: int | None) -> StepFinished:
    """Commit a waiting change. If the skill has moved on, it must pass a new audit."""
    with session.locked(PATIENCE):
        change = session.approvals.find(number)
        if change.parent != session.run.skill:
            session.engine.prepare(session.run.catalog.tasks())
            async with session.running():
                await session.notice_drift()
                change = await session.audited_again(change)
        return session.commit(change)


def reject(session: Session, number: int | None, why: str) -> StepFinished:
    with session.locked(PATIENCE):
        return session.reject(session.approvals.find(number), why)


def retire(
    session: Session, ids: Sequence[str], group: str | None, before: str | None
) -> list[str]:
    """Retire the tasks that meet all the given conditions, and return their ids."""
    if not (ids or group or before):
        raise InputError("Say which tasks no longer hold: their ids, --group or --before DATE.")
    cutoff = _moment(before) if before else None
    with session.locked(PATIENCE):
        if reports := session.intake.reported():
            try:
                session.intake.add_reported(reports)
            except InputError as error:  # the run's own agent or scorer is not at hand
                session.engine.notify(f"Reports that no step has taken in are left out. {error}")
        known = [p for p in session.run.catalog.placements.values() if not p.task.erased]
        chosen = _named(_in_group(known, group), ids)
        if cutoff is not None:
            dates = [(p, p.task.time or p.time) for p in chosen]
            chosen = [p for p, date in dates if date and date < cutoff]
            if undated := sum(not date and not p.retired for p, date in dates):
                session.engine.notify(
                    f"Left {counted(undated, 'task')} without a date. Name them by id or --group."
                )
        refuse_shared(ids, (p.task for p in chosen if p.keeps_its_id))
        chosen = [p for p in chosen if not p.withdrawn]
        gone = {"retired": True, "withdrawn": True}
        session.intake.store([p.model_copy(update=gone) for p in chosen])
        for warning in emptied_banks(session.run.catalog, session.engine.settings.gate):
            session.engine.notify(warning)
    return [p.task.label for p in chosen if not p.retired]


def _in_group(placements: list[Placement], group: str | None) -> list[Placement]:
    members = [p for p in placements if group in (None, p.task.group)]
    if group and not members:
        names = ", ".join(dict.fromkeys(p.task.group for p in placements if p.task.group))
        raise InputError(f"No task is in the group {group!r}. The groups: {names[:300] or 'none'}.")
    return members


def _named(placements: list[Placement], ids: Sequence[str]) -> list[Placement]:
    chosen: dict[str, Placement] = {}
    for name in ids:
        found = [p for p in placements if name in names_of(p.task)]
        if not found:
            raise InputError(f"No task has the id {name!r}, so none was retired. See sspe status.")
        chosen |= {p.task.identity: p for p in found}
    return list(chosen.values()) if ids else placements


def _moment(date: str) -> float:
    """Parse a date as a timestamp. One without a zone is in UTC, as in task files."""
    try:
        moment = datetime.fromisoformat(date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        raise InputError(
            f"--before takes a date such as 2025-03-01 or 2025-03-01T14:00Z, not {date!r}."
        ) from None
