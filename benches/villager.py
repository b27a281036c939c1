"""The stand-in service in a process of its own, answering as the utility mind would.

It sees nothing but the requests. `serving` starts it.
"""

import json
import os
import random
import re
import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import villager_planning
import villager_reading
from villager_choosing import WARNING

from enliven._minds.llm.prompt import MOST_STEPS

_PASSING_FAULTS = [
    ["500", "503", "529", "html 502"],
    ["bare 429", "short Retry-After"],
    ["disconnect", "half a body"],
    ["cut json", "html", "no parts", "MALFORMED_FUNCTION_CALL"],
    ["hang"],
]
"""Each row is as likely as any other."""

_MANNERS = {
    "plans": lambda seen: villager_planning.plan(seen, MOST_STEPS),
    "steps": villager_planning.decision,
    "sleeps": lambda seen: [("rest", {"durationSec": 600})],
}


@contextmanager
def serving(provider, manner, *, delay=0, faults=0, record=False):
    """Gives `options` for an `LlmMind`.

    With `record`, which is for Gemini, it afterwards has the distinct `prefixes`, and `requests`:
    for each, what triggered it and its text beyond the prefix.
    """
    given = json.dumps([provider, manner, delay, faults, record])
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "tests" / "support")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__, given], env=environment, **pipes) as process:
        service = SimpleNamespace(options=json.loads(process.stdout.readline()))
        try:
            yield service
        finally:
            report, _ = process.communicate()
    service.requests, service.prefixes, troubles = json.loads(report)
    assert not troubles, troubles[:3]


def _on_the_wire(text, key):
    start = re.search(rf'"{key}": ?', text).end()
    return text[start : json.JSONDecoder().raw_decode(text, start)[1]]


def _trigger(seen, history):
    """A request may have several reasons. This is the most pressing that it shows."""
    mine = {it.kind for it in seen.happenings if it.to in (None, seen.name)}
    if not history:
        return "first"
    if mine & {"menace", "hit"}:
        return "danger"
    if seen.last_line:
        return "spoken to"
    if any(it.text == WARNING and it.to == seen.name for it in seen.happenings):
        return "warned"
    if any(re.search(r" (attacked \S+|missed|died)\.$", it.text) for it in seen.happenings):
        return "saw a fight"
    if seen.last and seen.last["outcome"] != "done":
        return f"{seen.last['skill']} failed"
    if any(it.get("reason") == "not_run" for it in history[-1].results) or seen.skill:
        return "need" if seen.urgent else "other"
    return "plan done"


def _main(provider, manner, delay, faults, record):
    from stand_in import FAULTS, KEY, StandIn, calls

    requests, prefixes, troubles, luck = [], set(), [], random.Random(1)

    def respond(request):
        if luck.random() < faults:
            fault = FAULTS[luck.choice(luck.choice(_PASSING_FAULTS))].reply
            return fault.but(delay=fault.delay or delay)
        # Seeded by the request, so that the order of arrival changes nothing.
        history = request.history
        seen = villager_reading.read(
            request.prompt, random.Random(f"{request.prompt}{history}").random
        )
        if record:
            text = request.raw.decode()
            prefix = "".join(_on_the_wire(text, it) for it in ("systemInstruction", "tools"))
            rest = re.sub(
                r', ?"thought_?[sS]ignature": ?"[^"]*"', "", _on_the_wire(text, "contents")
            )
            prefixes.add(prefix)
            requests.append((_trigger(seen, history), rest))
        return calls(*_MANNERS[manner](seen), delay=delay)

    with StandIn(provider, record=False) as server:
        server.respond = respond
        server.handle_error = lambda *_: troubles.append(traceback.format_exc())
        print(
            json.dumps({"model": server.spec, "base_url": server.url, "api_key": KEY}), flush=True
        )
        sys.stdin.read()
    print(
        json.dumps([requests, list(prefixes), troubles + [str(it.body) for it in server.refused]])
    )


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
