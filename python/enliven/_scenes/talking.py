"""Speech, greetings and conversations."""

from functools import partial

from enliven._codes import EventKind
from enliven._memory.nodes import Origin
from enliven._scenes import ownership
from enliven._scenes.events import SceneEvent
from enliven._scenes.space import BEINGS
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor, Concerns, Happening, Run, Talk, pair_of
from enliven._skills.steps import Refusal
from enliven._vessel.faults import quote

_VOICE = 0.4
_MOST_WHO_HEED = 16
"""In a crowd all hear a line, but only the nearest remember it or think about it."""
_LETTERS_IN_A_SECOND = 20


class Talking:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def check(self, actor: Actor, other: Actor, engaging: bool) -> None:
        """A player is held to no turn and no pause, and nor are words to one."""
        stage, name = self._stage, quote(other.name)
        if not engaging and (state := stage.state(actor)) in actor.kit.quiet:
            raise Refusal("not_allowed", f"You can't speak in the state {quote(state)}.")
        talk = stage.talk_of(actor, other.name)
        if talk is None or actor.name in stage.players:
            return
        if other.name in stage.players and not engaging:
            return
        if talk.over and (engaging or actor.mind is not None):
            raise Refusal("cooldown", f"You have just talked with {name}, so do something else.")
        if talk.engaged and not engaging and talk.turn != actor.name:
            raise Refusal("busy", f"It is {name}'s turn to speak, so wait for the answer.")

    def engage(self, actor: Actor, other: Actor) -> None:
        stage = self._stage
        if actor.partner == other.name:
            return
        self.check(actor, other, True)
        run = stage.runs.get(other.run or 0)
        occupied = other.partner or stage.state(other) in other.kit.quiet
        if occupied or not stage.rules.accepts(
            other.being, actor.being, run.skill.name if run else None
        ):
            raise Refusal("declined", f"{quote(other.name)} won't talk now.")
        self.part(actor)
        pair = pair_of(actor.name, other.name)
        stage.talks[pair] = Talk((actor.name, other.name), engaged=True, turn=actor.name)
        actor.partner, other.partner = other.name, actor.name
        stage.deal(actor, other.name)
        stage.timers.set(("talk", pair), stage.after(stage.rules.patience))
        stage.notice(
            other, Happening("engaged", actor.name, f"{actor.name} wants to talk."), _VOICE
        )

    def speak(self, run: Run, other: Actor, text: str) -> bool:
        """Returns whether `other` heard."""
        stage, actor = self._stage, run.actor
        concerns = stage.concerns_of_words(run, other.name)
        heard, heeding = Happening("heard", actor.name, text, other.name, concerns), []
        state = stage.state(actor)
        stage.deal(actor, other.name)
        near = stage.ground.near(actor.name, BEINGS, stage.rules.earshot)
        for place, (name, _) in enumerate(near):
            hearer = stage.actors[name]
            heeds = hearer is other or place < _MOST_WHO_HEED
            # A partner is asked when the line has been said.
            is_partner = hearer is other and actor.partner == name
            if stage.notice(hearer, heard, _VOICE, ask=heeds and not is_partner) and heeds:
                heeding.append(name)
        # A hearer may only just have taken the speaker for a player.
        concerns = ownership.with_players(stage.players, heard).concerns
        event = SceneEvent(
            tick=stage.core.tick(),
            being=actor.id,
            kind=EventKind.SAID,
            state=state,
            name=actor.name,
            text=text,
            to=other.name,
            concerns=concerns,
        )
        stage.emit(event)
        self._remember(run, other.name, text, concerns, heeding)
        if (reached := other.name in heeding) and actor.partner == other.name:
            talk = stage.talks[pair_of(actor.name, other.name)]
            talk.last_line, talk.line_concerns = text, concerns
        if reached:
            self._count(actor, other, 1 + len(text) / _LETTERS_IN_A_SECOND)
        elif actor.partner == other.name:
            self.part(actor)
        return reached

    def _remember(
        self, run: Run, to: str, text: str, concerns: Concerns, hearers: list[str]
    ) -> None:
        """Everyone files words under the player that they concern first, if there is one.

        Only a player's words to the hearer itself are first-hand. "I'll kill you", overheard, is
        no threat to the one who overhears it.
        """
        stage, speaker = self._stage, run.actor.name
        record = partial(
            stage.memory.record, speaker=speaker, concerns=concerns, scripted=run.scripted
        )
        about, by_player = concerns[0] if concerns else speaker, stage.may_be_player(speaker)
        for name in hearers:
            filed = speaker if about == name else about
            is_first_hand = name == to and by_player and filed == speaker
            origin = Origin.PLAYER if is_first_hand else Origin.HEARSAY
            record(name, filed, text, 0.5 if name == to else 0.2, origin=origin)
        filed = next((it for it in concerns if it != speaker), to)
        record(speaker, filed, text, 0.3, origin=Origin.PLAYER if run.actor.player else Origin.NPC)

    def greet(self, actor: Actor, other: Actor, style: str) -> None:
        stage = self._stage
        stage.deal(actor, other.name)
        greeted = Happening("greeted", actor.name, style, other.name)
        seen = stage.ground.perceives(other.name, actor.name, stage.rules.sight)
        if seen and stage.notice(other, greeted, _VOICE):
            text = f"{actor.name} gave {other.name} a greeting ({style})."
            concerns = other.happenings[-1].concerns
            stage.memory.record(other.name, actor.name, text, 0.2, concerns=concerns)
            self._count(actor, other, 1)

    def _count(self, actor: Actor, other: Actor, seconds: float) -> None:
        """Words in passing count too, or two minds that always answer would never stop."""
        stage, pair = self._stage, pair_of(actor.name, other.name)
        if pair not in stage.talks:
            if actor.mind is None or other.mind is None:
                return
            stage.talks[pair] = Talk((actor.name, other.name))
        talk = stage.talks[pair]
        if talk.over and actor.name in stage.players:
            # Or the being would have to ignore a player who has one more thing to ask.
            talk = stage.talks[pair] = Talk((actor.name, other.name))
        elif talk.over:
            return
        talk.lines, talk.turn, talk.speaking = talk.lines + 1, other.name, talk.engaged
        talk.spoke += [actor.name] * (actor.name not in talk.spoke)
        if talk.lines >= stage.rules.turns and stage.players.isdisjoint(talk.pair):
            self._end(talk)
        else:
            wait = seconds if talk.engaged else seconds + stage.rules.patience
            stage.timers.set(("talk", pair), stage.after(wait))

    def on_timer(self, pair: str) -> None:
        stage, talk = self._stage, self._stage.talks[pair]
        if talk.speaking:
            talk.speaking = False
            stage.prompt(stage.actors[talk.turn or ""], "noticed")
            stage.timers.set(("talk", pair), stage.after(stage.rules.patience))
        elif talk.engaged:
            self._end(talk)
        else:
            del stage.talks[pair]

    def part(self, actor: Actor) -> None:
        """Takes it out of its conversation, if it is in one."""
        if actor.partner is not None:
            self._end(self._stage.talks[pair_of(actor.name, actor.partner)], actor)

    def stop(self, actor: Actor) -> None:
        """Its partner has gone, so its body mustn't be left talking."""
        if actor.run is None and self._stage.state(actor) in actor.kit.roles.get("talk", ()):
            self._stage.stand(actor)

    def _end(self, talk: Talk, leaver: Actor | None = None) -> None:
        stage, (opener, asked) = self._stage, talk.pair
        for name, other in [(opener, asked), (asked, opener)] if talk.engaged else ():
            (actor := stage.actors[name]).partner = None
            if actor is leaver or not stage.core.contains(actor.id):
                continue
            silent = name == opener and asked not in talk.spoke
            text = f"{other} declined to talk." if silent else f"The talk with {other} has ended."
            stage.notice(actor, Happening("parted", other, text), _VOICE)
            self.stop(actor)
        talk.over, talk.engaged, talk.speaking, talk.last_line = True, False, False, None
        talk.line_concerns = ()
        stage.timers.set(("talk", pair_of(opener, asked)), stage.after(stage.rules.talk_cooldown))
