"""Tells the developer of trouble, once for a whole spell of it."""

import logging
import time

from enliven._providers.base import ProviderError
from enliven._providers.budget import Shortfall

_CALM_SECONDS = 600
"""After this long without it, the same trouble is news again."""

_log = logging.getLogger("enliven")


class Alarm:
    def __init__(self, model: str) -> None:
        self._model = model
        self._last: dict[str, float] = {}

    def _is_news(self, trouble: str) -> bool:
        before, self._last[trouble] = self._last.get(trouble), time.monotonic()
        return before is None or time.monotonic() - before > _CALM_SECONDS

    def mistake(self, error: ProviderError) -> None:
        """For what won't pass by itself, such as a wrong key."""
        self._is_news("service")
        if self._is_news(error.kind):
            _log.error("%s. The fallback mind carries on.", str(error).rstrip("."), exc_info=error)

    def service(self, cause: ProviderError | str) -> None:
        if self._is_news("service"):
            text = f"{self._model} {cause}" if isinstance(cause, str) else str(cause).rstrip(".")
            _log.warning("%s. The fallback mind fills in; see mind.stats.", text)

    def blocked(self, error: ProviderError) -> None:
        if self._is_news("blocked"):
            _log.warning("%s. Other requests go on; see mind.stats.", str(error).rstrip("."))

    def embedder(self, error: ProviderError) -> None:
        if self._is_news("embedder"):
            _log.warning("%s. Prompts recall by words alone.", str(error).rstrip("."))

    def budget(self, short: Shortfall, tokens: int) -> None:
        if self._is_news(short.cap):
            text = "%s: %s. The fallback mind carries on."
            _log.warning(text, self._model, short.described(tokens))
