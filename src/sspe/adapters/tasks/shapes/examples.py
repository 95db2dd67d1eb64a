"""LangSmith's examples and Langfuse's items: `inputs` and `outputs`, under the user's own names."""

from collections.abc import Iterator, Mapping
from typing import Any

from sspe.adapters.tasks.names import EXPECTED, OTHER_EXPECTED, REPLY, SPLITS, spelt
from sspe.adapters.tasks.row import Entry, Row
from sspe.adapters.tasks.values import as_lines, is_blank, key_of, members, structured

MARKS = ("inputs", "inputs_json")
OUTPUTS = spelt("outputs outputs_json reference_outputs expected_output")
# An export to CSV has a column for each member.
FLAT_INPUTS, FLAT_OUTPUTS = ("inputs.", "input.", "input_"), ("outputs.", "output.", "output_")


def unwrapped(entry: Entry) -> Iterator[Entry] | None:
    """OpenAI's evals API keeps each row under `item`, and Hugging Face's viewer under `row`."""
    row = entry.value if isinstance(entry.value, dict) else {}
    inner = row.get("item", row.get("row"))
    if not isinstance(inner, dict) or not row.keys() <= {
        "item",
        "sample",
        "row",
        "row_idx",
        "truncated_cells",
    }:
        return None
    return iter([entry._replace(value=inner)])


def read(row: Row) -> bool:
    holder = row.first(MARKS) or ("input" if isinstance(row.left.get("input"), Mapping) else None)
    if not holder and "input" in row.left and "datasetid" in map(_bare, row.left):
        holder = "input"
    if not row.reading.settings.input_field and row.input_keys not in ([], [holder]):
        return False
    inputs = structured(row.left[holder]) if holder else _flat(row, FLAT_INPUTS)
    if not isinstance(inputs, Mapping):
        row.input_keys = row.input_keys or [key for key in [holder] if key]
        return False
    if not inputs or (holder in row.input_keys and row.reading.settings.input_field):
        return False
    if not row.reading.settings.input_field:
        row.input_keys = []
    row.left.pop(holder or "", None)
    row.offer(inputs)
    use_as_input(row, inputs, "inputs")
    _read_outputs(row)
    _read_split(row)
    return True


def use_as_input(row: Row, inputs: Mapping[str, Any], holder: str) -> None:
    """All of them, but for those that the owner gives to the agent in another way."""
    inputs = {n: value for n, value in inputs.items() if key_of(n) != row.answer_key}
    if row.reading.settings.input_field:
        row.lift(inputs, holder)
        return
    filled = {name: value for name, value in inputs.items() if not is_blank(value)}
    given = {n: value for n, value in filled.items() if key_of(n) not in row.reading.shown}
    given = given or filled
    chat = next((name for name, value in given.items() if _is_chat(value)), None)
    alone = chat is not None and len(given) == 1
    row.input_keys = [row.put("input", given[str(chat)] if alone else as_lines(given))]
    row.lift({n: v for n, v in inputs.items() if len(inputs) > 1}, holder)


def _is_chat(value: Any) -> bool:
    if not (isinstance(value, list) and value and all(isinstance(m, Mapping) for m in value)):
        return False
    return all("role" in m or "kwargs" in m or {"type", "data"} <= set(m) for m in value) or all(
        m.get("type") in ("human", "ai", "system", "tool") for m in value
    )


def _bare(key: str) -> str:
    return key.replace("_", "")


def _flat(row: Row, prefixes: tuple[str, ...]) -> dict[str, Any]:
    if prefixes is FLAT_INPUTS and row.input_keys:
        return {}
    found = {k: p for k in row.left for p in prefixes if k.startswith(p) and "token" not in k}
    return {row.names[key][len(prefix) :]: row.left.pop(key) for key, prefix in found.items()}


def _read_outputs(row: Row) -> None:
    """One member, or the one with an answer's name. Otherwise the whole object, as JSON."""
    holder = row.first(OUTPUTS)
    if row.answer_key in row.left:
        return
    outputs = structured(row.left.pop(holder)) if holder else _flat(row, FLAT_OUTPUTS)
    row.offered.pop(holder or "", None)
    named = members(outputs)
    if row.answer_key:
        row.lift(outputs if named else {}, "outputs")
    elif not named:
        row.set_answer(outputs or None if isinstance(outputs, Mapping) else outputs)
    elif "json" in row.scorers:
        row.set_answer(outputs)
    elif key := next((k for k in (*EXPECTED, *OTHER_EXPECTED, *REPLY) if k in named), None):
        row.set_answer(_said(named[key]))
    elif len(named) == 1:
        row.set_answer(_said(*named.values()))
    else:
        row.set_answer(outputs)
        row.scorer = "json"


def _said(value: Any) -> Any:
    """Of a chat, the last message's text."""
    last = value[-1] if _is_chat(value) else value if _is_chat([value]) else None
    return value if last is None else last.get("data", last.get("kwargs", last)).get("content")


def _read_split(row: Row) -> None:
    """LangSmith lists an example's splits, and calls the default one `base`."""
    listed = row.left.pop("split", None) or members(row.left.get("metadata")).get("dataset_split")
    splits = structured(listed) if isinstance(structured(listed), list) else [listed]
    known = [split for split in splits if key_of(str(split)) in SPLITS]
    if len(known) == 1:
        row.put("split", known[0])
