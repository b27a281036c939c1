"""What the memory tests share."""

from datetime import datetime, timedelta


def day(number):
    """Far enough apart that each is a sitting of its own."""
    return datetime(1200, 1, 1) + timedelta(days=number)


def texts(nodes):
    return [getattr(it, "text", None) or it.name for it in nodes]


async def everything(npc, player):
    """The texts that an NPC can draw on, in the order of writing."""
    return texts(sorted(await npc.recall(player, limit=10**6), key=lambda it: it.id))


def on_disk(path):
    return b"".join(it.read_bytes() for it in path.parent.iterdir())
