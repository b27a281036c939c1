"""A zone's record of an NPC's changed memories, applied to a memoir that a replay has written."""

import random
from contextlib import closing, suppress

import pytest

from enliven._memory import checkpoints, forgetting
from enliven._memory.arguments import Moment
from enliven._memory.graph import Graph
from enliven._memory.saving import episode, save
from enliven._memory.stores.sqlite import SqliteStore
from enliven._memory.stores.store import Scope
from enliven._session.memory_changes import ChangeReplay, MemoryChanges


def contents(graph, npc):
    heads = graph.store.scopes(npc=npc).items()
    return {scope: graph.store.records(head.number) for scope, head in heads}


def write(graph, scope, text, importance):
    save(graph, scope, episode(text, Moment(0, 0), importance))
    graph.put(scope, "note", "last", text)


def leave_and_return(graph, npc):
    checkpoints.import_npc(graph, npc, checkpoints.export_npc(graph, npc))


@pytest.mark.parametrize("cap", [None, 3])
@pytest.mark.parametrize("seed", range(10))
def test_a_replay_has_the_same_records_under_the_same_ids_after_each_change(seed, cap):
    chance, changes = random.Random(seed), MemoryChanges()
    with closing(SqliteStore(None)) as one, closing(SqliteStore(None)) as other:
        live, replayed = Graph(one, cap), Graph(other, cap)
        (replay := ChangeReplay()).begin(replayed)
        for number in range(150):
            scope = Scope(chance.choice("ab"), chance.choice(["ann", "bob", None]))
            kind = chance.choice(
                ["direct", "command"] * 12 + ["undone", "forget", "purge", "cross"]
            )
            importance = chance.random()
            if chance.random() < 0.2 and (old := list(live.view(scope).memories)):
                with live.writing():  # This makes room that the replay lacks.
                    forgetting.discard(live, scope, chance.choice(old))
            for graph in (live,) if kind in ("direct", "undone") else (live, replayed):
                with suppress(ArithmeticError), graph.writing():
                    if kind == "forget":
                        forgetting.forget(graph, "ann", scope.npc)
                    elif kind == "purge":
                        forgetting.purge(graph, "bob", scope.npc)
                    elif kind == "cross":
                        leave_and_return(graph, scope.npc)
                    else:
                        write(graph, scope, str(number), importance)
                    if kind == "undone":
                        raise ArithmeticError
            if chance.random() < 0.2:
                if blob := changes.take(live, scope.npc):
                    with replayed.writing():
                        replay.apply(replayed, scope.npc, blob)

                assert contents(replayed, scope.npc) == contents(live, scope.npc)
                assert changes.take(live, scope.npc) is None
