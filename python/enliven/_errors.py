"""The exceptions that more than one layer needs."""


class UnknownNameError(KeyError, ValueError):
    """No being, state, need, flag or vessel goes by that name or id."""

    def __str__(self) -> str:
        # KeyError would show the sentence in quotes, as if it were the key.
        return BaseException.__str__(self)


class SnapshotError(ValueError):
    """The bytes are damaged, from a newer enliven, or not a snapshot."""


class EventOverflowError(RuntimeError):
    """Undelivered events have reached their cap. None is lost: `advance(0)` returns them."""


class ClusterError(RuntimeError):
    """Ray can't be used, or a zone can't be run or brought back."""
