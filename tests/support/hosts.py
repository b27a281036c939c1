"""A server's host in this process, with no network."""

import numpy as np

from enliven._session.handlers import HANDLERS
from enliven._session.host import hosting
from enliven._session.setup import Setup
from enliven._world.events import EVENT_DTYPE


def hosted(layout=None, *, is_remote=False, llm=None, judge=None, **options):
    """`llm` is the server's `--mind`."""
    minds = {"minds": {"llm": llm}, "mind": {"kind": "llm"}} if llm else {}
    setup = Setup(layout=layout, is_remote=is_remote, memoir_options={"judge": judge}, **minds)
    return hosting(setup, **options)


def command(op, arguments, blob=b""):
    """As a journal would have it."""
    return HANDLERS[op][0].of(**arguments, **({"blob": blob} if blob else {}))


def digest_of(host):
    return host.engine.digest()


def timelines(host):
    """Of every named being, and whatever is still kept of those who have gone."""
    kept = host.session.timelines
    gone = [it for id, it in kept._entries.items() if id not in host.engine.by_id]
    return [*map(kept.of, host.engine.by_id), *gone]


def past_events(host):
    """The scene's own that the feed still has, and the players that it has noted for them."""
    found = []
    for past in host.session.feed._past:
        found += past.players
        for part in past.update.parts:
            rows = np.full(3 * part.count, -1, np.int64).view(EVENT_DTYPE)
            part.fill(rows, np.empty(part.count, np.int64))
            own = (rows["being"] < 0).nonzero()[0].tolist()
            found += part.views(own) if own else []
    return found
