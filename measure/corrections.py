"""Precision and recall of `sspe corrections`, on model-written and model-labelled turns.

python measure/corrections.py [--set test|hard|development|varied] [--mistakes]

Each line of a set has a label, the agent's last words and the user's next message. Last words that
start with "$ " are a command that the user interrupted. A correction says, or clearly implies, what
the agent should have done differently in the work so far. A bare complaint or error report, a new
request, a question, an answer and the user's own change of mind are none.

The finder was tuned on `development`, `hard` and `varied`. `test` must not be used to tune it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path


def transcript(number, reply, message):
    said = [("user", f"Please make change {number}."), ("assistant", reply)]
    if reply.startswith("$ "):
        call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": reply[2:]}}
        said[1:] = [("assistant", [call]), ("user", "[Request interrupted by user]")]
    return [
        {"type": role, "uuid": f"{number}:{n}", "message": {"role": role, "content": content}}
        for n, (role, content) in enumerate([*said, ("user", message)])
    ]


def flagged(turns):
    """The numbers of the turns that the command lists."""
    with tempfile.TemporaryDirectory() as folder:
        for number, (_, reply, message) in enumerate(turns):
            lines = map(json.dumps, transcript(number, reply, message))
            Path(folder, f"{number}.jsonl").write_text("\n".join(lines), encoding="utf-8")
        command = [sys.executable, "-m", "sspe", "corrections", ".", "--json"]
        listed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return {int(json.loads(line)["id"].partition(":")[0]) for line in listed.splitlines()}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--set", choices=["test", "hard", "development", "varied"], default="test")
    parser.add_argument("--mistakes", action="store_true")
    options = parser.parse_args()
    path = Path(__file__).with_name("corrections_data") / f"{options.set}.jsonl"
    turns = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    found, real = flagged(turns), {number for number, turn in enumerate(turns) if turn[0]}
    right = len(found & real)
    print(f"{len(turns)} turns, {len(real)} of them corrections")
    print(f"precision {right}/{len(found)} = {right / len(found):.0%}")
    print(f"recall {right}/{len(real)} = {right / len(real):.0%}")
    for number in sorted(found ^ real) if options.mistakes else ():
        print("missed:" if number in real else "false: ", repr(turns[number][2]))


if __name__ == "__main__":
    main()
