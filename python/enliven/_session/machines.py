"""The queries and changes of a `Backend` that read, fire and evaluate machines."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, cast

from enliven._errors import UnknownNameError
from enliven._fsm import stored
from enliven._fsm.briefing import variables_in
from enliven._fsm.machine import Decision
from enliven._fsm.progress import Standing
from enliven._fsm.sets import OWN, MachineSet, alone
from enliven._memory.judges.base import JudgeError
from enliven._memory.npc import Npc
from enliven._memory.stores.store import Scope
from enliven._minds.fsm.controller import MemoirController
from enliven._protocol import replies
from enliven._protocol.commands import Machines
from enliven._protocol.limits import Refused
from enliven._session import minds, views
from enliven._session.host import Host
from enliven._session.keys import Owners
from enliven._session.operations import checked, npc_of, written
from enliven._util.text import quote


def view(standing: Standing) -> replies.Standing:
    return {
        "state": standing[OWN].state if OWN in standing else None,
        "variables": variables_in(standing),
        "quests": {name: it.state for name, it in standing.items() if name != OWN},
    }


def kept(decisions: Iterable[Decision]) -> list[dict[str, Any]]:
    """For an idempotency key. Evidence is only an id, so that a purge has no words to find."""
    return [asdict(it) | {"evidence": it.evidence and it.evidence.id} for it in decisions]


async def shown(npc: Npc, player: str, decisions: list[dict[str, Any]]) -> list[replies.Transition]:
    """From those that were `kept`."""
    found: list[dict[str, Any]] = []
    for it in decisions:
        try:
            evidence = it["evidence"] and views.memory(await npc.memory(player, it["evidence"]))
        except UnknownNameError:
            evidence = None
        # An answer of format 1 lacks the first three.
        found.append({"takes": {}, "gives": {}, "quest": None} | it | {"evidence": evidence})
    return cast(list[replies.Transition], found)


# A being's own


def controller_of(host: Host, name: str) -> MemoirController:
    if not isinstance(controller := host.engine.actor(name).controller, MemoirController):
        raise Refused(409, "no_machine", f"The mind of {quote(name)} has no machine.")
    return controller


async def standing(host: Host, name: str, player: str) -> replies.Standing:
    controller = controller_of(host, name)
    return view(await controller.scheduler.read(controller.runner, player))


async def fire(
    host: Host, key: str | None, name: str, player: str, condition: str
) -> replies.Fired:
    owner = npc_of(host, name, player)

    async def work() -> dict[str, Any]:
        while True:
            (controller := controller_of(host, name)).machines.check_condition(condition)
            found = await controller.scheduler.read(runner := controller.runner, player)
            if controller is controller_of(host, name):
                break
        host.check_room()

        def take() -> dict[str, Any]:
            with controller.scheduler.taking_over(Scope(name, player)) as decisions:
                earlier = len(decisions)
                runner.fill_in(player, found)
                is_fired = runner.fire(player, condition)
                taken = kept(decisions[earlier:])
            return {"fired": is_fired, **view(runner.standing(player)), "decisions": taken}

        return take() if key is None else host.session.perform_with_key(take, key, request, owners)

    request = {"fire": condition, "being": name, "player": player}
    owners = Owners(name, [player])
    answer = await host.once.do(key, request, work, owners=owners)
    await written(host)
    return cast(
        replies.Fired, answer | {"decisions": await shown(owner, player, answer["decisions"])}
    )


# Those that come with a request


def record_key(machine: Machines, id: str | None) -> str:
    """Under which the state of the NPC's own machine is stored. Quests go by their names."""
    if isinstance(machine, list):
        machine = next((it for it in machine if isinstance(it, str) or "quest" not in it), "")
    if isinstance(machine, dict):
        text = json.dumps(machine, sort_keys=True).encode()
        machine = hashlib.blake2b(text, digest_size=12).hexdigest()
    return f"api {id or machine}"


def loaded(machine: Machines) -> MachineSet:
    """A single machine may read the states of quests from `facts`."""
    if isinstance(machine, list):
        return minds.machine_set(machine)
    return alone(minds.machine_config(machine))


async def evaluate_stored(
    host: Host, machines: MachineSet, pair: stored.Pair, facts: dict[str, float] | None
) -> stored.Evaluation:
    host.check_writable()
    try:
        found = await stored.evaluate(host.memoir, machines, *pair, facts=facts)
    except JudgeError:
        host.journal_memories(pair.npc)  # It has noted what those facts rule out.
        raise
    host.journal_memories(pair.npc)
    if any(it.quest for it in found.decisions):
        host.journal_memories(pair.player)
    return found


async def evaluate(
    host: Host, key: str | None, npc: str, question: dict[str, Any]
) -> replies.Evaluation:
    owner = npc_of(host, npc, player := question["player"])

    async def work() -> dict[str, Any]:
        machines = await checked(loaded, question["machine"])
        pair = stored.Pair(npc, player, record_key(question["machine"], question["id"]))
        found = await evaluate_stored(host, machines, pair, question.get("facts"))
        return {
            **view(found.standing),
            "state": next(iter(found.standing.values())).state,
            "judged": found.is_judged,
            "transitions": kept(found.decisions),
        }

    request = {"evaluate": question, "npc": npc}
    answer = await host.once.do(key, request, work, owners=Owners(npc, [player]))
    return replies.Evaluation(
        state=answer["state"],
        variables=answer.get("variables", {}),
        quests=answer.get("quests", {}),
        judged=answer["judged"],
        transitions=await shown(owner, player, answer["transitions"]),
    )
