"""When a run worked, and for how long."""

from sspe.front.report.reading import Reading

PAUSE = 1800  # seconds in which nothing finished or began
UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


class Duration:
    def __init__(self, run: Reading) -> None:
        self.began = run.entries[0].time  # None: stored by a release that kept no times
        times = [entry.time for entry in run.entries if entry.time]
        spans = [(time, time) for time in times]
        skills = {*run.board.lineage, *(a.skill for e in run.entries for a in e.findings.attempts)}
        found = (runs for skill in skills for runs in run.board.under(skill).values())
        for ref in (ref for runs in found if runs.source != "reported" for ref in runs.refs):
            ran = run.outcome(ref).execution
            if times and ran.time and ran.time >= times[0]:
                spans.append((ran.time - (ran.seconds or 0), ran.time))
        self.ended, pauses = min(times, default=0.0), 0.0
        for start, end in sorted(spans):
            pauses += start - self.ended if start - self.ended > PAUSE else 0
            self.ended = max(self.ended, end)
        self.seconds, self.paused = self.ended - min(times, default=0) - pauses, bool(pauses)

    def __str__(self) -> str:
        left, said = round(self.seconds), list[str]()
        for unit, size in UNITS.items():
            whole, left = divmod(left, size)
            said += [f"{whole} {unit}"] * bool(whole or said)
        return " ".join(said[:2]) or "under 1 s"
