"""Builds, in the tick, the part of a being's next request that comes from the scene."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from enliven._fsm.briefing import Briefing
from enliven._memory.context import quoted
from enliven._minds.inner import MET, Supervisor
from enliven._minds.llm import prompt
from enliven._minds.llm.answers import COMMUNICATE
from enliven._minds.llm.blocked import BlockedTexts
from enliven._minds.llm.conversation import GREETING, Conversation
from enliven._minds.llm.inbox import Inbox, InboxItem
from enliven._minds.llm.plan import History, PlanProgress
from enliven._minds.llm.prompt import Draft, fingerprint
from enliven._minds.llm.scheduler import LlmRequest, LlmScheduler, Requester
from enliven._minds.llm.voice import barred_notes, speaker_in
from enliven._scene.observations import Observation, Seen, observe
from enliven._scene.ownership import joined
from enliven._scene.records import SIGHTINGS, Happening
from enliven._scene.state import IN_MIND_SECONDS

_REMINDER = "Your last reply had no usable tool call. Answer with tool calls only."
_NARRATIONS = {
    "greeted": "greets you",
    "engaged": "comes up to talk",
    MET: GREETING,
}
_MOST_CARRIED, _MOST_BEINGS, _MOST_THINGS, _MOST_HAPPENED = 6, 3, 4, 2
_LONGEST_TEXT = 160


class PlanStatus(NamedTuple):
    """What a being's controller knows of its last plan."""

    previous: PlanProgress | None
    has_failed: bool
    is_in_control: bool
    """The model has the being, and not the fallback."""
    needs_reminder: bool


class Drafter:
    """Decides whom a being's next request is about, and whether it is a dialogue."""

    def __init__(
        self,
        scheduler: LlmScheduler,
        controller: Requester,
        supervisor: Supervisor,
        inbox: Inbox,
        history: History,
        blocked_texts: BlockedTexts,
    ) -> None:
        self._scheduler, self._scene, self._supervisor = scheduler, scheduler.scene, supervisor
        self._controller, self._actor = controller, controller.actor
        self._inbox, self._history, self._blocked_texts = inbox, history, blocked_texts

    def offered(self, player: str) -> frozenset[str] | None:
        skills = self._supervisor.offered(player)
        barred = barred_notes(self._supervisor.briefing(player)) if player else frozenset()
        if skills is None and not barred:
            return None
        possible = self._scene.offered(self._actor.roles)
        return frozenset(possible if skills is None else skills & possible) - barred

    def offers_nothing(self, status: PlanStatus) -> bool:
        """Whether a being that does nothing on its own has nobody to answer or to act towards."""
        if self.offered("") != frozenset() or self._inbox.is_awaited():
            return False
        skills = self.offered(self._audience(status))
        return skills is not None and skills <= {COMMUNICATE}

    def _audience(self, status: PlanStatus) -> str:
        """The one player that the next request concerns, if any."""
        scene, actor, previous, inbox = self._scene, self._actor, status.previous, self._inbox
        if waiting := inbox.waiting():
            return waiting
        if previous and previous.player and (status.has_failed or previous.has_result):
            player = previous.player
        elif actor.partner in scene.players:
            player = actor.partner or ""
        elif self._supervisor.allowed(inbox.player) is not None:
            # The limits towards one player mustn't apply to the rest of what the being does.
            return ""
        else:
            is_recent = scene.core.tick() - inbox.last_dealt < IN_MIND_SECONDS * scene.rate
            player = inbox.player if is_recent or inbox.player in actor.goals else ""
        return "" if self.offered(player) == frozenset() else player

    def draft(self, status: PlanStatus) -> tuple[Draft | Conversation, LlmRequest]:
        scene, actor, previous = self._scene, self._actor, status.previous
        player = self._audience(status)
        seen, briefing = observe(scene, actor, player=player), self._supervisor.briefing(player)
        items = self._inbox.take(player)
        seen.happenings = [it.happening for it in items]
        if any(it.awaits_an_answer and it.happening.kind == "heard" for it in items):
            briefing = replace(briefing, cannot_pay=self._supervisor.cannot_pay(player))
        is_retry = self._blocked_texts.is_retry_due(player)
        withheld = self._blocked_texts.texts(player)
        self._history.keep_to(player, secrets := prompt.secrets_in(briefing))
        history, quoted = ([], ()) if is_retry else self._history.of(player)
        quoted += tuple(name for it in items for name in it.concerns)
        involved = actor.last.concerns if seen.last else ()
        if is_retry:
            seen.last = None
        elif previous and previous.last and previous.player == player and status.is_in_control:
            seen.last, involved = previous.last, tuple(previous.named)
            quoted += tuple(previous.concerns)
        if seen.plan and (is_retry or fingerprint(seen.plan) in withheld):
            seen.plan = None
        if seen.plan:
            quoted += (actor.goals.get(player) or actor.goals[""]).concerns
        urgent = [it.happening for it in items if it.is_urgent]
        others = dict.fromkeys([actor.partner, *(it.who for it in urgent)])
        lines = [str(seen), _REMINDER * status.needs_reminder, *prompt.state_in(briefing, player)]
        in_sight = [it.id for it in seen.beings if "player" in it.marks]
        speaker = speaker_in(scene, actor.name, player, briefing.never_says)
        draft = Draft(
            being=actor.name,
            player=player or None,
            others=[it for it in others if it and not scene.may_be_player(it)],
            query=" ".join(it.text for it in urgent) or seen.plan,
            situation="\n".join(filter(None, lines)),
            history=history,
            tools=self._scheduler.tools(actor.roles),
            allowed=self.offered(player),
            withheld=None if is_retry else withheld,
            goal=seen.plan,
            speaker=speaker._replace(players_in_sight=in_sight),
        )
        skills = scene.offered(actor.roles) if draft.allowed is None else draft.allowed
        request = LlmRequest(
            controller=self._controller,
            player=player,
            quoted=joined(player, *quoted),
            items=items,
            partner=actor.partner,
            asked=scene.core.tick(),
            is_retry=is_retry,
            is_dialogue=COMMUNICATE in skills and any(it.awaits_an_answer for it in items),
            secrets=secrets,
            never_says=briefing.never_says,
        )
        request.note_view(scene, seen, involved)
        if request.is_dialogue:
            return self._conversation(draft, seen, briefing, items), request
        return draft, request

    def _conversation(
        self, draft: Draft, seen: Observation, briefing: Briefing, items: Sequence[InboxItem]
    ) -> Conversation:
        addresses = [it.happening for it in items if it.awaits_an_answer]
        others = [
            it.happening
            for it in items
            if it.is_urgent and not it.awaits_an_answer and it.happening.kind not in SIGHTINGS
        ]
        others += [it.happening for it in items if it.is_new_enemy]
        tools = self._scheduler.dialogue_tools(self._actor.roles, draft.allowed)
        situation = [_own_situation(seen), self._surroundings(seen) * bool(tools.declared)]
        situation.append(_happened(others := others[-_MOST_HAPPENED:]))
        return Conversation(
            being=draft.being,
            player=draft.player or "",
            lines=[it.text for it in addresses if it.kind == "heard"],
            narration=_NARRATIONS.get(addresses[-1].kind, ""),
            briefing=briefing,
            now=seen.now,
            faction=seen.faction,
            situation=list(filter(None, situation)),
            happened=[it.text for it in others],
            tools=tools,
            withheld=draft.withheld,
            goal=draft.goal,
            voice=draft.speaker,
            script=draft if self._scheduler.client.is_scripted else None,
        )

    def _surroundings(self, seen: Observation) -> str:
        """The ids that a call may need. Other players are none of this conversation's business."""
        beings = [it for it in seen.beings if not self._scene.may_be_player(it.id)]
        near = [*beings[:_MOST_BEINGS], *seen.things[:_MOST_THINGS]]
        return f"Near you: {', '.join(map(_named, near))}." * bool(near)


def _named(it: Seen) -> str:
    details = [it.kind] * (not it.id.startswith(it.kind) and it.state is None)
    details += [f"price {it.price}"] * (it.price is not None) + ["dead"] * ("dead" in it.marks)
    return it.id + f" x{it.stack}" * (it.stack > 1) + f" ({', '.join(details)})" * bool(details)


def _own_situation(seen: Observation) -> str:
    carried = ", ".join(map(_named, seen.inventory[:_MOST_CARRIED]))
    parts = [
        seen.skill and f"You are busy with: {seen.skill}.",
        seen.urgent and f"Urgent: {', '.join(seen.urgent)}.",
        carried and f"You carry: {carried}.",
        seen.plan and f"Your goal: {quoted(seen.plan, _LONGEST_TEXT)}",
    ]
    return " ".join(it for it in parts if it and isinstance(it, str))


def _happened(happenings: Sequence[Happening]) -> str:
    texts = [
        f"{quoted(it.who or '', _LONGEST_TEXT)} said " * (it.kind == "heard")
        + quoted(it.text, _LONGEST_TEXT)
        for it in happenings
    ]
    return f"Just now: {'; '.join(texts)}" * bool(texts)
