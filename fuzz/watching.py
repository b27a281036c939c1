"""The scene and the server log what they survive, which a target must count as a fault."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


class _Catcher(logging.Handler):
    def __init__(self, skills_may_fail: bool) -> None:
        super().__init__()
        self._skills_may_fail = skills_may_fail
        self.error: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and not (self._skills_may_fail and "'s \"" in record.getMessage()):
            self.error = self.error or record.exc_info[1]


@contextmanager
def raising_what_is_logged(edits: bytes = b"") -> Iterator[None]:
    """If `edits` changed a run's notes or its layer, which no load can check, its call may fail."""
    log = logging.getLogger("enliven")
    catcher = _Catcher(
        skills_may_fail=any(it in edits for it in (b'"scratch"', b'"stage"', b'"layer"'))
    )
    log.addHandler(catcher)
    try:
        yield
    finally:
        log.removeHandler(catcher)
    if catcher.error is not None:
        raise catcher.error
