"""What is compared between a scene of the first release and the same scene today."""

import json

from pydantic import BaseModel

from enliven.skills import Do, Done, Go, Wait, skill


class Victim(BaseModel):
    targetId: str


@skill("rob", roles=["use"])
def rob(me, it: Victim):
    """Pick a pocket."""
    if me.stage == 0:
        me.scratch["nerve"] = me.random()
        return [Go(me.find(it.targetId), 1), Do("use"), Wait(2)]
    return Done([me.scratch["nerve"], me.random()])


def bodies(scene):
    return {
        name: {
            "state": scene[name].state,
            "needs": dict(scene[name].needs),
            "position": list(scene.position(name)),
            "inventory": scene.inventory(name),
        }
        for name in scene.beings
    }


def told(events):
    return [
        [it.tick, it.name, it.kind, it.text, it.skill, it.cause, it.result]
        for it in events.of_scene
    ]


def whole(scene):
    """Each being with what it is doing, and each thing."""
    beings = bodies(scene)
    for name, it in beings.items():
        seen = scene.observe(name)
        it |= {key: getattr(seen, key) for key in ("skill", "plan", "partner", "last")}
    things = {
        name: [it.kind, it.left, it.holder, scene.position(name)]
        for name, it in scene.things.items()
    }
    return json.loads(json.dumps({"tick": scene.world.tick, "beings": beings, "things": things}))


def future(scene, space=None):
    """The next 600 ticks' events, and how they leave it."""
    events = []
    for _ in range(600):
        events += told(scene.advance())
        if space:
            space.update(scene)
    return {"events": events, "after": whole(scene)}
