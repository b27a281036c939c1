"""The optional settings that one model's service has refused."""

from collections.abc import Collection
from typing import Any

Body = dict[str, Any]
Without = frozenset[str]
"""The names of the settings that a request does without."""


class Settings:
    """A refused setting is left out on trial, and for good once a request without it has worked.

    It lives on the background loop.
    """

    def __init__(self) -> None:
        self.dropped: Without = frozenset()
        self.without: Without = frozenset()
        """Those that are dropped, and those on trial."""
        self._complaints: dict[str, str] = {}

    def try_without(self, settings: Collection[str], complaint: str) -> None:
        self._complaints = dict.fromkeys(settings, complaint) | self._complaints
        self.without = self.without.union(settings)

    def worked(self, without: Without) -> None:
        self.dropped |= without
        self.without |= without

    def failed(self, without: Without, complaint: str) -> None:
        """A request was refused even so, which ends their trial.

        A dropped setting comes back too if this is the complaint that it was dropped for: another
        prompt passed the trial, and the setting was never the cause.
        """
        innocent = {it for it in without if self._complaints.get(it) == complaint}
        self.dropped -= innocent
        self.without -= without - self.dropped
        self._complaints = {key: it for key, it in self._complaints.items() if key in self.without}
