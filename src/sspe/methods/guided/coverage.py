"""Choose the examples that show the most of how inputs turn into answers."""

from collections import Counter
from collections.abc import Sequence

import regex

from sspe.core.text import count_tokens, words
from sspe.methods.guided.layout import Example

FORM_WEIGHT = 3  # a new form of answer teaches more than a new word
Trait = tuple[str, str]


def covering(
    offered: Sequence[Example], count: int, held: Sequence[Example] = (), room: float = float("inf")
) -> list[Example]:
    """Up to `count`, in `room` tokens. Each adds the commonest traits that are not yet shown."""
    traits = {example: _traits(example) for example in (*held, *offered)}
    worth = Counter(trait for each in traits.values() for trait in each)
    shown = Counter(trait for example in held for trait in traits[example])

    def news(example: Example) -> float:
        total = sum(
            (worth[t] * FORM_WEIGHT if t[0] == "form" else worth[t] - 0.9) / 4 ** shown[t]
            for t in traits[example]
        )
        return float(total / count_tokens(str(example)) ** 0.5)

    chosen, left = list[Example](), list(dict.fromkeys(offered))
    while left and len(chosen) < count:
        left.remove(best := max(left, key=news))
        room -= count_tokens(str(best))
        if room < 0 and chosen:
            break
        chosen.append(best)
        shown.update(traits[best])
    return chosen


def _traits(example: Example) -> list[Trait]:
    """The answer's form, as "$9.9" of "$4.50", and the words that are dropped or brought in."""
    form = example.answer
    for run, sign in ((r"\p{Lu}+", "A"), (r"[^\P{L}A]+( [^\P{L}A]+)*", "a"), (r"\d+", "9")):
        form = regex.sub(run, sign, form)
    asked, answered = set(words(example.input)), set(words(example.answer))
    return [
        ("form", form),
        *(("dropped", word) for word in sorted(asked - answered)),
        *(("new", word) for word in sorted(answered - asked) if not word.isdigit()),
    ]
