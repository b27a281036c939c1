"""A served game's whole memoir as bytes, for a snapshot that a client keeps."""

from contextlib import closing

from enliven._memory import checkpoints, forgetting
from enliven._memory.graph import Graph
from enliven._memory.stores.sqlite import SqliteStore


def dump_of(graph: Graph) -> bytes:
    """A served game's own memoir, as a scene's snapshot holds one."""
    dump = bytearray(graph.store.dump())
    dump[18:20] = b"\1\1"  # SQLite can't open a copy in memory while its header says WAL.
    return bytes(dump)


def replace_memories(graph: Graph, dump: bytes) -> None:
    """The memoir keeps its log of purges, and its count of the game's writes."""
    with closing(SqliteStore(None)) as store:
        store.load(dump)
        source = Graph(store, None)
        npcs = sorted({it.npc for it in store.scopes()})
        for npc in {it.npc for it in graph.store.scopes()}.difference(npcs):
            checkpoints.erase_npc(graph, npc)
        graph.written_npcs.update(npcs)
        for npc in npcs:
            checkpoints.import_npc(graph, npc, checkpoints.export_npc(source, npc))
            if store.is_avatar(npc):
                forgetting.mark_avatar(graph, npc)
