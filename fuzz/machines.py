"""An NPC's edited machines are refused in sentences, or run with a scene and without one."""

import json
import warnings
from typing import Any

from enliven import Dialogue, MemoirFSM, Scene, VesselError, World, submit
from enliven._fsm.sets import MachineSet, load_machines
from enliven.minds import MemoirMind, ScriptedModel
from fuzz import scenes
from fuzz.edits import Bases
from fuzz.watching import raising_what_is_logged

_ODD = [
    *("0s", "1ms", "720h", "1s..2s", "true", "$player", "wary", "paid", "lost", "guard", "coin"),
    *("trust / 0 > 1", "trust * 1e9 * 1e9", 'npc."old key" < 1', "not quest.locket.lost"),
    *("player.", "quest.locket", "quest..x", "player.coin.x", "npc.health < player.health"),
    *({"trust": 1e9}, {"trust": -1e-9}, {"coin": 0}, {"coin": 2**31}, {"health": 1}, {"": 1}),
    *({"to": "wary", "when": "true"}, {"to": "paid", "after": 0, "adds": {"trust": 1}}),
    *({"to": "lost", "when": "clues >= 0", "gives": {"coin": 1}}, {"skill": "give"}),
]
_BASES = Bases([[scenes.WITNESS, scenes.QUEST], [scenes.QUEST]], _ODD)
seeds, mutate = _BASES.seeds, _BASES.mutate
_MODEL = ScriptedModel(lambda _: "It was the miller.")


async def _talk(source: Any, machines: MachineSet) -> None:
    facts = dict.fromkeys(machines.facts, 5)
    async with scenes.memoir() as memoir, Dialogue(memoir, model=_MODEL, machine=source) as talk:
        for condition in list(machines.conditions)[:2]:
            reply = await talk.say("guard", "pat", "Gold!", facts)
            assert reply.error is None
            assert reply.text
            json.dumps(dict(reply.variables), allow_nan=False)
            await talk.fire("guard", "pat", condition, facts)


def _play(source: Any, machines: MachineSet) -> None:
    scene = Scene(World(tick_rate=1), memoir=(memoir := scenes.memoir()))
    try:
        for x, name in enumerate(["guard", "pat"]):
            scene.spawn("humanoid", name, (x, 0), player=name == "pat")
            scene.place("coin", holder=name, count=5)
        try:
            scene.set_mind("guard", mind := MemoirMind(source))
        except ValueError as error:  # It may name a skill, a need or a kind that the scene lacks.
            assert 0 < len(str(error).encode()) < 8000
            return
        for condition in list(machines.conditions)[:3]:
            scene.call("pat", "communicate", {"targetId": "guard", "content": "Gold!"})
            for _ in range(2):
                scene.advance()
                assert scene.settle()
            mind.fire("guard", "pat", condition)
        assert sum(it.count for it in scene.things.values()) == 10
        again = Scene.restore(scene.snapshot(), memoir=memoir, minds=mind)
        assert again.digest() == scene.digest()
    finally:
        submit(memoir.close()).result()


def check(data: bytes) -> bool:
    source = _BASES.edited(data)[1]
    with warnings.catch_warnings(action="ignore"), raising_what_is_logged(data):
        if not (isinstance(source, list) and all(isinstance(it, dict) for it in source)):
            return False  # Text would be a file's name.
        try:
            machines = load_machines(source)
        except VesselError as error:
            assert all(0 < len(str(it).encode()) < 2000 for it in error.faults)
            return False
        stored = json.loads(json.dumps(machines.data(), allow_nan=False))
        assert load_machines(stored).data() == machines.data()
        for config in source:
            saved = MemoirFSM(config).snapshot()
            assert MemoirFSM.restore(saved).snapshot() == saved
        submit(_talk(source, machines)).result()
        _play(source, machines)
    return True
