"""Tell a correction from a user's other messages, with no model: each sign adds or takes points."""

import re

PASTED = re.compile(r"```.*?(?:```|\Z)|^(?:>|\s{2})[^\n]*", re.DOTALL | re.MULTILINE)
MAX_LENGTH = 2000  # characters that are searched. A correction comes first.
CLAUSE = r"(?:^|(?<=[.,;:!?-] )|(?<=but )|(?<=please )|(?<=just ))"
OPENING = r"\A(?:(?:ok|okay|so|and|hmm+|actually|please|pls|can you|could you|can we)\W+)*"
WAITING = re.compile(r"(?<!else)\?\Z|\bI (can'?t|cannot|couldn'?t|don'?t have)|\boptions\b")
HARMLESS = re.compile(  # set phrases that only look like a sign
    r"\b(no (problem|worries|rush|idea|thanks|need for now|more)|not (bad|sure|yet|now|urgent)"
    r"|don'?t (worry|bother|\w+ yet)|i (don'?t|didn'?t|never|always) (?!ask|say|want))"
)
SIGNS = {
    "pushes back on the work": (5, (
        r"(?<!if )(?<!that )you('ve| have)? (just |also |still )?(forgot|broke|left|keep|put|wrote"
        r"|made|ran|didn'?t|don'?t|shouldn'?t|(?!need|nail|save|mention)\w+ed)",
        r"you('re| are| were) (not|\w+ing|supposed)|why (did|are) you|who said|nobody asked",
        r"(?<!what )(?<!as )i (already |just |only )?(said|asked|told you|meant|wanted)",
        r"i (didn'?t|never) (ask|say|want)|not what i|wrong \w+|i('d| would) (prefer|rather)",
        r"(that|this|it)('?s| is| was) not (how|the|where|our|an?)|overkill|should(n'?t)? have",
        rf"{CLAUSE}((revert|undo|remove|drop) (it|that|th[eo]se|all|your)|stop \w+ing)",
        r"(put|turn|change) [\w ]{1,20} back|next time|from now on|too (many|much|long)",
    )),
    "states a rule or a contrast": (3, (
        rf"{CLAUSE}(no+|nope|ugh|whoa|almost|don'?t|do not|not|never|always|only|use|keep|avoid)",
        r"instead|rather than|shouldn'?t|should be|must|(?<!i )ha(s|ve) to|needs? to be|belongs?",
        r"(goes|go|lives?) (in|under|through)|this (repo|project|codebase)|convention|everywhere",
        r"(like|as|any|at) (the )?(others?|rest|existing)|deprecated|generated|off limits",
    )),
    "points at the work": (2, (r"\A(that|th[eo]se|this)|(?<=[.,] )(that|th[eo]se)",)),
    "denies or limits": (1, (r"\w+n'?t|not?|never|always|only|already|just|too|every|we|our",)),
    "gives a reason or a terse order": (1, (r"\w+[.;,] \w+ (it|them|the|on|that)|please|pls",)),
    "asks for something new": (-4, (
        rf"{CLAUSE}(now|next|then|also|moving on|new task|separately|unrelated|another|one more)",
        rf"{OPENING}(add|write|create|implement|build|make|set up|draft|update|fix|refactor)",
        rf"{OPENING}(commit|push|merge|run|open|deploy|apply|check|look|find|show|explain|go|start)",
        r"let'?s|i (need|want) (a|an|to)|i'?d like|as well|the same|same (thing )?for|investigate",
        r"(the|our) next|(too|then)\W*\Z|can you|while (you|we)'re|start (on|with)|another",
    )),
    "speaks of other people or times": (-4, (
        r"(?<!it )(says|wants?)|milestone|demo|yet|eventually|at some point|myself|i'll",
        r"today|tonight|tomorrow|this (morning|afternoon|week)|\w+(?<=[nsri])days?|no hurry",
    )),
    "approves": (-5, (
        rf"{OPENING}(thanks?|thx|great|good|nice|perfect|cool|lovely|yes|yep|yeah|sure|lgtm|agreed"
        r"|right|ah|looks (good|great|fine)|makes sense|(that|it) work(s|ed))"
        r"(?!.*\b(but|though|except)\b)|(fine|yes|wow|good to know)\W*\Z|improvement|approved",
    )),
    "asks a question": (-4, (
        rf"(?:{OPENING}(wait\W+)?|, )(what|how|why|where|when|which|if|is|are|does|do (we|i|you)"
        r"|did|should (we|i)|could it|would|will|any)(?=.*\?)|\A(what|how)",
    )),
    "reports a fault": (-4, (
        r"still|fail(s|ed|ing)|crash\w*|getting|(doesn'?t|isn'?t|not) work\w*|is broken|\w*error:",
    )),
    "takes the blame, or goes on": (-8, (
        r"my (bad|mistake|fault)|sorry|oops|i (was wrong|forgot)|changed \w+ minds?|after all",
        r"change of plans?|now that i|told me|you('re| are| were) right|for (now|today)|hang on",
        r"continue|go (on|ahead)|carry on|keep going|try again|heads up|fyi|curio(us|sity)|let me",
        r"second thoughts?|so you know|never ?mind",
    )),
}  # fmt: skip
POINTS = {re.compile(rf"\b(?:{'|'.join(any_)})(?!\w)", re.M): n for n, any_ in SIGNS.values()}


def is_correction(message: str, work: str, *, interrupted: bool = False) -> bool:
    """Whether the message says what was wrong with `work`, the agent's last words and calls."""
    text = PASTED.sub("", message.strip())[:MAX_LENGTH].lower().replace("\u2019", "'").strip()
    text = HARMLESS.sub("", text).lstrip(",.! ")
    points = sum(worth for sign, worth in POINTS.items() if sign.search(text))
    stems, done = (set(re.findall(r"\b[a-z]{4}", each)) for each in (text, work.lower()))
    is_about_the_work = bool((stems & done) - {"that", "this", "with", "have", "from", "test"})
    is_an_answer = bool(WAITING.search(work))
    points += is_about_the_work + 2 * interrupted - 5 * is_an_answer
    return points > 0 and len(text.split()) > 1 and not text.startswith("/")
