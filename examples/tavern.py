"""A tavern keeper with a skill of her own, a memory and a MemoirFSM. It needs no model.

Run it with `python examples/tavern.py [MEMORY_FILE]`. Ann leaves in disgrace: give the same file
twice, and the keeper still holds it against her.
"""

import sys
from pathlib import Path

from pydantic import BaseModel

from enliven import Memoir, Scene, submit
from enliven.memory import Episode, Question
from enliven.minds import MemoirMind
from enliven.skills import Do, Go, Me, Steps, skill

KEYWORDS = {
    "player_orders_ale": "an ale",
    "player_was_served": "was served",
    "player_is_rude": "swill",
    "player_apologises": "sorry",
}
EVENING = [
    ("ann", "Good evening."),
    ("ann", "I'll have an ale."),
    ("ann", "This is swill!"),
    ("ann", "Bring me an ale."),
    ("bob", "I'll have an ale."),
]


class Serve(BaseModel):
    targetId: str


@skill("serve", roles=["use"])
def serve(me: Me, arguments: Serve) -> Steps:
    """Carry a mug of ale to a guest."""
    guest = me.other(arguments.targetId)
    if me.stage == 0:
        return [Go(guest, within=1), Do("use")]
    me.change(guest, {"thirst": -40})
    return None


def by_keyword(question: Question) -> dict[str, Episode]:
    """A judge. `judge="local"` or a provider's name would go by meaning instead."""
    return {
        condition: memory
        for condition in question.conditions
        for memory in question.memories
        if KEYWORDS[condition] in memory.text
    }


def play(scene: Scene, ticks: int) -> None:
    for _ in range(ticks):
        # A game in real time leaves this out, and the judge's verdicts land when they are ready.
        scene.settle()
        for event in scene.advance().of_scene:
            if event.kind == "said":
                print(f"{event.name}: {event.text}")
            elif event.skill == "serve" and event.cause == "done" and event.arguments:
                guest = event.arguments["targetId"]
                print(f"  * {guest} gets an ale")
                scene.notify("keeper", f"{guest} was served.", about=guest)


def main(location: str = ":memory:") -> None:
    memoir = Memoir(location, judge=by_keyword)
    scene = Scene(memoir=memoir, skills=[serve])
    scene.spawn("humanoid", "keeper")
    scene.spawn("humanoid", "ann", (4, 0), player=True)
    scene.spawn("humanoid", "bob", (0, 4), player=True)
    mind = MemoirMind(Path(__file__).with_suffix(".yaml"))
    scene.set_mind("keeper", mind)

    for player, line in EVENING:
        scene.call(player, "communicate", {"targetId": "keeper", "content": line})
        play(scene, 200)

    for player in ("ann", "bob"):
        grudges = submit(memoir.npc("keeper").recall(player, "swill", limit=1)).result()
        print(f"Towards {player} she is {mind.state('keeper', player)}.")
        for memory in grudges:
            print(f'  She remembers "{memory.text}"')
    submit(memoir.close()).result()


if __name__ == "__main__":
    main(*sys.argv[1:2])
