"""Which NPC ids are players' avatars.

In a scene a player is a being too, and remembers like one. Those memories are the player's, so a
purge takes them. The mark is no part of a checkpoint, and only a purge or `unmark` removes it.
"""

from enliven._memory.graph import Graph


def mark(graph: Graph, name: str) -> None:
    graph.store.set_avatar(name, is_avatar=True)


def unmark(graph: Graph, name: str) -> None:
    graph.store.set_avatar(name, is_avatar=False)
