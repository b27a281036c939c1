"""A machine's record in the memoir, and an evaluation from that record to the next."""

import json
from dataclasses import asdict
from typing import NamedTuple

from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir
from enliven._memory.store import MemoirError, Scope
from enliven._minds.evidence import Evidence
from enliven._minds.memoir_fsm import Decision, MemoirFSM
from enliven._vessel.chart import Chart

_KEY, _FORMAT = "machine", 1
_MOST_TRANSITIONS = 4


class Standing(NamedTuple):
    """Where an NPC stands with one player."""

    state: str
    since: int = 0
    """The id of the memory behind the last transition, which puts transitions in order."""


class Evaluation(NamedTuple):
    standing: Standing
    decisions: list[Decision]
    is_judged: bool


def _record(graph: Graph, scope: Scope, key: str = _KEY) -> str | None:
    return next((it.text for it in graph.find(scope, "machine", key)), None)


def _parsed(chart: Chart, record: str | None) -> tuple[Standing, Evidence]:
    if record is None:
        return Standing(chart.initial), Evidence()
    data = json.loads(record)
    if data["format"] > _FORMAT:
        raise MemoirError(f"a machine has format {data['format']}, newer than this enliven reads")
    state, spent = data["state"] if data["state"] in chart.states else chart.initial, data["spent"]
    evidence = Evidence(spent["floor"], spent["seen"], tuple(spent["fired"]), tuple(spent["left"]))
    return Standing(state, data["since"]), evidence


def _newest(graph: Graph, scope: Scope) -> int:
    memories = reversed(graph.view(scope).memories.values())
    return next((it.id for it in memories if it.kind == "episode"), 0)


def standings(graph: Graph, chart: Chart, npc: str) -> dict[str, Standing]:
    """With every player that it remembers."""
    scopes = [it for it in graph.store.scopes(npc=npc) if it.player is not None]
    return {it.player or "": _parsed(chart, _record(graph, it))[0] for it in sorted(scopes)}


async def evaluate(
    memoir: Memoir, chart: Chart, npc: str, player: str, key: str = _KEY
) -> Evaluation:
    """Asks no judge unless the pair has new memories. Raises `JudgeError` or `MemoirError`."""
    scope, worker = Scope(npc, player), memoir._worker
    record, newest = await worker.read(lambda it: (_record(it, scope, key), _newest(it, scope)))
    standing, evidence = _parsed(chart, record)
    if newest <= evidence.seen:
        return Evaluation(standing, [], False)
    machine = MemoirFSM._resumed(chart, standing.state, {(npc, player): evidence})
    decisions: list[Decision] = []
    while len(decisions) < _MOST_TRANSITIONS:
        before = machine.last_decision
        await machine.evaluate_state(npc, player, memoir)
        if (decision := machine.last_decision) is None or decision is before:
            break
        decisions.append(decision)
        standing = Standing(decision.state, decision.evidence.id)
        if decision.evidence.id >= newest:
            break
    spent = machine._evidence[npc, player]
    text = json.dumps({"format": _FORMAT, **standing._asdict(), "spent": asdict(spent)})

    def keep(graph: Graph) -> Evaluation:
        # Meanwhile a save may have been loaded, the player forgotten, or another process quicker.
        memories, now = graph.view(scope).memories, _record(graph, scope, key)
        if now != record or not all(it in memories for it in (newest, *_cited(decisions))):
            return Evaluation(_parsed(chart, now)[0], [], False)
        graph.put(scope, "machine", key, text)
        return Evaluation(standing, decisions, True)

    return await worker.write(keep)


def _cited(decisions: list[Decision]) -> list[int]:
    return [it.evidence.id for it in decisions]
