"""Makes a machine's transitions in a scene: things change hands, and the memoir stores the states.

Both come of one command, so a save, a crash or a replay has both or neither.
"""

from collections.abc import Mapping, Sequence

from enliven._fsm import stored
from enliven._memory.graph import Graph
from enliven._scene.state import SceneState

_IMPORTANCE = 0.6


def apply(
    scene: SceneState,
    npc: str,
    player: str,
    counts: Mapping[str, int],
    gifts: Mapping[str, int],
    changes: stored.Changes,
    memories: Sequence[int],
    denied: Sequence[str],
) -> None:
    """`counts` go from the player to the NPC, or back if they are negative.

    `gifts` are those of the player's that it uses up. `denied` is as in `stored.deny`.
    """
    memory, pair = scene.memory, stored.Pair(npc, player)
    for kind, count in gifts.items():
        scene.native.use_gifts(npc, player, kind, count)
    if counts:
        scene.native.exchange(player, npc, dict(counts))

    def store(graph: Graph) -> None:
        stored.deny(graph, pair, denied)
        # What has been paid for stands, even if its evidence has just been dropped.
        if not stored.store(graph, pair, changes, memories, is_paid=bool(counts or gifts)):
            graph.announce(pair.scope)

    memory.expect(npc)
    memory.write(npc, store, player)
    if any(name and "progress" in it for name, it in changes.items()):
        memory.track(player)
    for kind, count in counts.items():
        giver, taker = (player, npc) if count > 0 else (npc, player)
        text = f"{giver} gave {taker} {abs(count)} {kind}."
        memory.record(npc, player, text, _IMPORTANCE, concerns=(player,), scripted=True)
