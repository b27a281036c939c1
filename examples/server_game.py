"""A game that moves its own characters, and leaves their bodies and skills to a server.

enliven serve --space game --lockstep
python examples/server_game.py http://127.0.0.1:8000
"""

import math
import os
import sys

from enliven.client import Client, Notice


def walk(client: Client) -> None:
    """A real game would follow its own paths here, around its own walls."""
    ids, places = [], []
    for body in client.beings.values():
        if body.journey is None or body.position is None:
            continue
        here, (there, speed, within) = body.position, body.journey
        if (gap := math.dist(here, there)) <= within + 1e-6:
            client.report(body.id, arrived=True)
        else:
            share = min(1, speed / client.tick_rate / gap)
            ids.append(body.id)
            places.append([a + share * (b - a) for a, b in zip(here, there, strict=True)])
    client.move_many(ids, places)


def main(url: str) -> None:
    with Client(url, token=os.environ.get("ENLIVEN_TOKEN")) as client:
        client.spawn("humanoid", "mira")
        client.subscribe("named")
        client.http.place("apple", "apple", (6, 8))
        print(client.call("mira", "eat", {"targetId": "apple"}, call_id="lunch").result())
        while True:
            walk(client)
            client.step().result()
            for event in client.poll():
                if not isinstance(event, Notice):
                    print(f"{event.tick:>4} {client.beings[event.being].name}: {event.state}")
                elif event.kind == "skill_ended" and event.data["call_id"] == "lunch":
                    return print(f"{event.tick:>4} {event.data['skill']}: {event.data['cause']}")


if __name__ == "__main__":
    main(sys.argv[1])
