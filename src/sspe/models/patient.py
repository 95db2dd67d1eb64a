"""The one retry policy, and the clean-up that every reply gets."""

import asyncio
import random
import re
import time

from sspe.core.data import Usage
from sspe.errors import SspeError, Transient, Unavailable
from sspe.protocols import Model, Reply, Request

ATTEMPTS = 10
FIRST_PAUSE = 0.1  # seconds; it doubles, so ten attempts span up to a minute
CHECK_SECONDS = 3.0  # a wrong address must fail fast
LONGEST_RETRY_AFTER = 900
REASONING = re.compile(
    r"\A\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)|\A((?!<think>).)*?\n</think>", re.DOTALL
)


class Patient:
    """Wraps a model. When the provider asks for a pause, all of its callers wait."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.name = model.name
        self.fingerprint: str = getattr(model, "fingerprint", model.name)
        self._quiet_until = 0.0

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        price = getattr(self.model, "price", None)
        return price(input_tokens, output_tokens) if price else None

    async def check(self) -> Usage:
        """Start the model and make one tiny call, to find a wrong key or address early."""
        if start := getattr(self.model, "start", None):
            await start()
        request = Request.of("Reply with the word OK.", max_tokens=16)
        return (await self.complete(request, patience=CHECK_SECONDS)).usage

    async def close(self) -> None:
        if close := getattr(self.model, "close", None):
            await close()

    async def complete(self, request: Request, patience: float = float("inf")) -> Reply:
        started, attempt = time.monotonic(), 0
        while True:
            while (wait := self._quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            try:
                return _without_reasoning(await self.model.complete(request))
            except Transient as error:
                attempt += 1
                asked = error.retry_after
                impatient = asked is None and time.monotonic() - started > patience
                if attempt == ATTEMPTS or impatient or (asked or 0) > LONGEST_RETRY_AFTER:
                    raise Unavailable(f"{error} (tried {attempt} times)") from error
                pause = FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.5, 1)
                if asked is not None or error.rate_limited:
                    resume = time.monotonic() + max(asked or 0, pause)
                    self._quiet_until = max(self._quiet_until, resume)
                else:
                    await asyncio.sleep(pause)
            except SspeError:
                raise
            except Exception as error:
                raise Unavailable(f"{self.name} failed: {type(error).__name__}: {error}") from error


def _without_reasoning(reply: Reply) -> Reply:
    text, finish = reply.text, reply.finish
    if ("<" in text) and (match := REASONING.match(text)):
        text = text[match.end() :]
        if match[1] and not match[2]:
            finish = "length"  # the reasoning never ended, whatever the server says
    return reply.model_copy(update={"text": text.strip(), "finish": finish})
