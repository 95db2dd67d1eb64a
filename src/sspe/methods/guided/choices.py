"""Put a question to the model so that only a valid answer can come back."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sspe.calls import Calls, Unusable
from sspe.methods.evidence import render
from sspe.methods.guided.layout import one_line

NAME_LENGTH = 40
TOKENS_EACH = 16
T = TypeVar("T")


async def choose(
    calls: Calls, template: str, options: Sequence[Sequence[Any]], **values: Any
) -> list[Any] | None:
    """One pick from each list of options."""

    def check(picks: list[Any]) -> list[Any]:
        if len(picks) != len(options) or any(
            p not in o for p, o in zip(picks, options, strict=True)
        ):
            raise Unusable(f"Give a JSON list with one pick from each of: {json.dumps(options)}")
        return [offered[offered.index(pick)] for pick, offered in zip(picks, options, strict=True)]

    items = [{"enum": list(offered)} for offered in options]
    schema = {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    return await _ask(calls, template, schema, len(items), check, values)


async def name(calls: Calls, template: str, most: int, **values: Any) -> list[str] | None:
    """From one to `most` short names."""

    def check(names: list[Any]) -> list[str]:
        cleaned = [
            one_line(n, NAME_LENGTH).strip("#.: ") for n in names[:most] if isinstance(n, str)
        ]
        if not cleaned or not all(cleaned):
            raise Unusable("Give a JSON list of short names.")
        return cleaned

    item = {"type": "string", "minLength": 3, "maxLength": NAME_LENGTH}
    schema = {"type": "array", "items": item, "minItems": 1, "maxItems": most}
    return await _ask(calls, template, schema, 2 * most, check, values)


async def _ask(
    calls: Calls,
    template: str,
    schema: dict[str, Any],
    size: int,
    check: Callable[[list[Any]], list[T]],
    values: dict[str, Any],
) -> list[T] | None:
    def read(text: str) -> list[T]:
        try:
            listed, _ = json.JSONDecoder().raw_decode(text, text.index("["))
            json.dumps(listed, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise Unusable("It holds no JSON list.") from error
        return check(listed)

    return await calls.ask(
        template,
        lambda room: render(f"guided/{template}", room=room, **values),
        read,
        schema=schema,
        max_tokens=TOKENS_EACH * (size + 2),
    )
