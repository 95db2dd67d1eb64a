"""A method of your own: one new rule a batch, kept only if no bank loses and one gains.

sspe bench tasks.jsonl --method sspe --method py:examples/custom_method.py:OneRule
"""

from sspe.extend import Attempt, Check, Findings, PaperGate, Step, Update, strict_gain


class OneRule:
    async def step(self, step: Step) -> Update:
        # The state is JSON. It is sealed with each step, so a resumed run gets it back.
        current = {step.catalog.handle_of(episode.task) for episode in step.episodes}
        reached = current | set(step.state.get("reached", []))
        state = {"reached": sorted(reached)}

        failures = "\n".join(
            f"{episode.task.text} -> {' or '.join(episode.task.answers)}"
            for episode in step.episodes
            if not episode.passed
        )
        if not failures:
            return Update(step.skill, state, Findings(reason="nothing failed"))

        # Calls and executions made through `step` are journalled, reused and within the budget.
        question = "State one rule that would have given these answers."
        rule = await step.calls.ask("rule", lambda room: f"{question}\n{failures[:room]}", str)
        if rule is None:
            return Update(step.skill, state, Findings(reason="the model gave no rule"))

        candidate = step.skill.revised(step.skill.body + rule)
        suite = [
            Check("current" if bank.handle in current else "historical", bank)
            for bank in step.catalog.banks()
            if bank.handle in reached
        ]
        audits = await PaperGate(step.rollouts).audit(step.skill, candidate, suite)
        verdict = strict_gain(audits)
        attempt = Attempt(skill=step.keep(candidate), summary=rule, audits=audits, verdict=verdict)
        findings = Findings(reason=verdict.reason, attempts=(attempt,))
        return Update(candidate if verdict.admitted else step.skill, state, findings)
