"""The scripted world, with the baselines' operators."""

import json
import re

from world import World, between, skill_reply, topics_with

OPERATORS = {
    "Explain one result": "explain",
    "Track the patterns": "track",
    "Patch a skill": "patch",
    "Suggest edits": "reflect",
    "Merge patches": "merge",
    "Choose among edits": "rank",
    "State one rule": "rule",
}


class BaselineWorld(World):
    def reply(self, messages):
        first = messages[0]["content"]
        operator = next((o for start, o in OPERATORS.items() if str(first).startswith(start)), None)
        if operator is None:
            return super().reply(messages)
        self.prompts.append((operator, first))
        return getattr(self, operator)(first)

    def lesson(self, prompt, topics):
        """What a proposal adds: the topics, and any harm to those that the skill knows."""
        lines = [f"Know {topic}." for topic in topics]
        known = re.findall(r"Know (\w+)\.", between("current_skill", prompt))
        return "\n".join(lines + ([f"Forget {self.harms(known)}."] if self.harms and known else []))

    def explain(self, prompt):
        return " ".join(f"Lacks {topic}." for topic in topics_with("failed", prompt)) or "Fine."

    def track(self, prompt):
        remedy = f"remedy{len(self.asked('track'))}"
        pattern = {"id": "P1", "description": "A topic is missing.", "remedy": remedy}
        note = {"task": "T1", "pattern": "P1", "change": "teach it"}
        return json.dumps({"patterns": [pattern], "tasks": [note], "themes": ["be brief"]})

    def patch(self, prompt):
        topics = dict.fromkeys(re.findall(r"Lacks (\w+)\.", prompt))
        if not topics:
            return "<no-update>nothing fails</no-update>"
        return skill_reply(f"{between('current_skill', prompt)}\n{self.lesson(prompt, topics)}")

    def reflect(self, prompt):
        topics = topics_with("failed", prompt)
        edits = [{"op": "append", "text": self.lesson(prompt, topics)}] if topics else []
        return json.dumps({"edits": edits, "faults": [{"type": "ignorance"}]})

    def merge(self, prompt):
        edits = dict.fromkeys(re.findall(r"<change>(.*?)</change>", prompt))
        return json.dumps({"edits": list(map(json.loads, edits))})

    def rank(self, prompt):
        return json.dumps({"best": [2, 99, 1]})

    def rule(self, prompt):
        topic = re.search(r"Handle (\w+)", prompt)[1]
        return f"Know {topic}."
