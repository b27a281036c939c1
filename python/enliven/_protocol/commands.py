"""Every way in which a game is changed, as HTTP, the socket, MCP, journals and zones all know it.

Journals store each command's `op` and the names of its fields, so neither may change. A `being` is
a name or an id. A `blob` is little-endian arrays, one after another.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from enliven._util.frozen import HAS_SOURCE

_MOST_ENTRIES = 100
_MOST_IN_A_STACK = 10**9


def whole(value: Any) -> Any:
    """A whole number as an `int`, however it was written. Godot writes 3 as `3.0`."""
    return int(value) if type(value) is float and value.is_integer() else value


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=HAS_SOURCE
    )


class Body(Strict):
    """A JSON object from a client."""

    @model_validator(mode="before")
    @classmethod
    def _prepared(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        # A fault for each of 100,000 keys would hold the tick up for half a second.
        for it in (data, *data.values()):
            if isinstance(it, dict) and len(it) > _MOST_ENTRIES:
                raise ValueError(f"an object here has at most {_MOST_ENTRIES} keys")
        return {key: whole(it) for key, it in data.items()}


class Point(Strict):
    x: float
    y: float
    z: float | None = None


def _listed(it: list[float] | Point) -> list[float]:
    return it if isinstance(it, list) else [it.x, it.y, *([] if it.z is None else [it.z])]


def _unless_empty(text: str | None) -> str | None:
    """Unity's serialiser writes text that isn't set as empty."""
    return text or None


Position = Annotated[
    Annotated[list[float], Field(min_length=2, max_length=3)] | Point, AfterValidator(_listed)
]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Text = Annotated[str, Field(max_length=200)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Player = Annotated[str, Field(min_length=1, max_length=1000)]
OptionalText = Annotated[Text | None, AfterValidator(_unless_empty)]
Being = Annotated[Text | Annotated[int, Field(ge=0, lt=2**63)], Field(union_mode="left_to_right")]


_Config = str | dict[str, Any]
Machines = _Config | Annotated[list[_Config], Field(min_length=1, max_length=64)]
"""A built-in's name or a config, or a list of at most one machine of the NPC's own and quests."""
Stack = Annotated[int, Field(ge=1, le=_MOST_IN_A_STACK)]
Price = Annotated[int, Field(ge=0, le=_MOST_IN_A_STACK)]
Schedule = Annotated[list[dict[str, Any]], Field(max_length=_MOST_ENTRIES)]


class Command(Body):
    # Most are never validated, and a scene needn't wait for their validators to be built.
    model_config = ConfigDict(defer_build=True)

    op: ClassVar[str]

    @classmethod
    def of(cls, /, **fields: Any) -> Self:
        """From values that have been checked, or that the scene will check."""
        return cls.model_construct(**fields)

    def stored(self) -> tuple[dict[str, Any], bytes]:
        """Its arguments and its blob, for a journal."""
        arguments = dict(vars(self))
        return arguments, arguments.pop("blob", b"")


class _Posted(Command):
    """One that is an HTTP body as it is. FastAPI needs its validator."""

    model_config = ConfigDict(defer_build=False)

    _LATER: ClassVar[tuple[str, ...]] = ()
    """The fields that format 1 lacked. A request that is sent again must match what it kept."""

    def stored(self) -> tuple[dict[str, Any], bytes]:
        fields, given = type(self).model_fields, vars(self).items()
        return {k: it for k, it in given if k not in self._LATER or it != fields[k].default}, b""


# Those that a client can send. HTTP has the being in the path, and a base class as the body.


class Spawn(_Posted):
    op = "spawn"
    vessel: Text = Field(examples=["humanoid"])
    """A built-in, or one that the server has been given. It is never a file."""
    name: Name
    position: Position = Field([0.0, 0.0])
    player: bool = False
    menace: bool = False
    faction: OptionalText = None
    schedule: Schedule | None = None
    """Its entries, as in a scene file."""

    _LATER = "faction", "schedule"


class SpawnMany(_Posted):
    op = "spawn_many"
    vessel: Text = Field(examples=["crowd"])
    count: int = Field(ge=0, lt=2**63)


class Despawn(Command):
    op = "despawn"
    being: Being


class DespawnMany(Command):
    """The blob is ids as `i64`."""

    op = "despawn_many"
    blob: bytes = b""


class Place(_Posted):
    op = "place"
    kind: str = Field(examples=["apple"])
    name: Annotated[Name | Literal[""] | None, AfterValidator(_unless_empty)] = None
    """The default is made from its kind."""
    position: Position = Field([0.0, 0.0])
    holder: OptionalText = None
    """The being that carries it."""
    count: Stack = 1
    owner: OptionalText = None
    """A being or a faction."""
    price: Price | None = None
    """In coins, for each one. The default is its kind's."""
    meta: Any = None
    """The game's own JSON."""

    _LATER = "count", "owner", "price", "meta"


class ThingChanges(Body):
    """What is left out stays as it is, and null takes away an owner, a price or `meta`."""

    count: Stack = 1
    owner: OptionalText = None
    price: Price | None = None
    meta: Any = None


class UpdateThing(Command):
    op = "update_thing"
    name: str
    changes: dict[str, Any]
    """The fields that a `ThingChanges` was given."""


class SetTile(_Posted):
    op = "tile"
    column: int
    row: int
    tile: Literal["floor", "wall", "open", "closed", "locked"]


class SetDoor(_Posted):
    op = "door"
    door: Text | Position
    """Its name in Tiled, or a position on it."""
    state: Literal["open", "closed", "locked"]


class SetHostile(_Posted):
    op = "hostile"
    a: Text
    b: Text
    hostile: bool = True


class Membership(Body):
    faction: OptionalText
    """Null for none."""


class SetFaction(Command, Membership):
    op = "faction"
    being: Being


class Party(Body):
    party: OptionalText
    """Any name. Null is none."""


class SetParty(Command, Party):
    op = "party"
    being: Being


class Routine(Body):
    entries: Schedule | None
    """As in a scene file. Null or an empty list takes its schedule away."""


class SetSchedule(Command, Routine):
    op = "schedule"
    being: Being


class Alarm(Body):
    at: OptionalText = Field(examples=["06:30"])
    """A time of day. Null takes back the one that was asked for."""


class Wake(Command, Alarm):
    op = "wake"
    being: Being


class RemoveThing(Command):
    op = "remove"
    thing: str


class Propose(Command):
    op = "propose"
    being: Being
    state: str
    duration: float | None = None


class Force(Propose):
    op = "force"


class ProposeMany(Command):
    """The blob is ids `i64`, perhaps durations `f32` with 0 for none, and state ids `i16`."""

    op = "propose_many"
    count: int
    blob: bytes = b""


class SkillCall(Body):
    skill: str = Field(alias="name", examples=["wander"])
    """The skill."""
    arguments: Any = None
    """An object, or JSON text as a model gave it."""
    call_id: OptionalText = None
    """It comes back in the event for the skill's end."""
    player: str | None = Field(None, max_length=1000)
    """For whom it is made, or the empty name for nobody. The default is the last dealt with."""


class Call(Command, SkillCall):
    op = "call"
    being: Text

    def stored(self) -> tuple[dict[str, Any], bytes]:
        # A request that is sent again must match the one that format 1 kept with its key.
        arguments = dict(vars(self))
        if self.player is None:
            del arguments["player"]
        return arguments, b""


class Changes(Body):
    """All or none are made, in the order of `needs`, `change`, `remove_effects` and `apply`."""

    needs: dict[str, float] | None = None
    """Levels to set. Each is clamped to its need's range."""
    flags: dict[str, bool] | None = None
    position: Position | None = None
    change: dict[str, float] | None = None
    """Amounts to add to needs."""
    remove_effects: Annotated[list[Text], Field(max_length=_MOST_ENTRIES)] | None = None
    apply: dict[str, Seconds | None] | None = None
    """Status effects, each with its seconds. Null or 0 is the effect's own duration."""


class Update(Command, Changes):
    op = "update"
    being: Being

    def stored(self) -> tuple[dict[str, Any], bytes]:
        # A request that is sent again must match the one that format 1 kept with its key.
        later = "change", "remove_effects", "apply"
        return {key: it for key, it in vars(self).items() if it or key not in later}, b""


class Batch(Command):
    """One that changes all of `beings`, in order, or none of them."""

    beings: list[str | int]


class SetNeeds(Batch):
    op = "set_needs"
    need: str
    values: float | list[float]


class ChangeNeeds(SetNeeds):
    op = "change_needs"


class ApplyEffect(Batch):
    op = "apply_effect"
    effect: str
    duration: float | None = None


class RemoveEffect(Batch):
    op = "remove_effect"
    effect: str


class WriteNeeds(Command):
    """The blob is ids `i64` and values `f64`."""

    op = "write_needs"
    need: str
    adds: bool
    blob: bytes = b""


class Positions(Command):
    op = "positions"
    moves: list[tuple[str | int, Any]]


class Arrival(Body):
    arrived: bool
    """False if it can't get there."""


class Report(Command, Arrival):
    op = "report"
    being: Being


class Notice(Body):
    text: str = Field(min_length=1, max_length=100_000)
    strength: float = Field(0.5, ge=0, le=1)
    about: Annotated[str | None, AfterValidator(_unless_empty)] = None
    """The being under whom the memory is filed."""


class Notify(Command, Notice):
    op = "notify"
    being: Text


class Steps(Body):
    ticks: int = Field(1, ge=0, le=2**62)
    settle: float = Field(0, ge=0, le=60)
    """Seconds to wait afterwards for the models' replies, which land at the next tick."""


class SetMind(Command):
    op = "mind"
    being: str
    spec: dict[str, Any] | None


class PutVessel(Command):
    """Adds a vessel, or replaces the one of that name under its living beings."""

    op = "vessel"
    name: str
    data: dict[str, Any]


class EditData(Command):
    """Drops entries from the dict or the list at `path` in `scene.data`, and puts others in."""

    op = "data"
    path: list[str | int]
    drop: Any
    """A dict's keys, or `None` for all of them. For a list, the start and the end of a slice."""
    put: Any


class Draft(Body):
    at: str | None = Field(None, max_length=64, examples=["2030-01-01T12:00:00Z"])
    """ISO 8601. The default is the game's time."""
    importance: float = Field(0.5, ge=0, le=1)
    pinned: bool = False
    private: bool = False
    mentions: list[str] = Field([], max_length=1000)
    concerns: list[Player] = Field([], max_length=1000)
    """Other players that it concerns. A purge of any of them takes it."""
    scripted: bool = False
    """A machine scripted the NPC's words, so that they are no evidence."""


class Interaction(Draft):
    player: Player
    said: str
    reply: str | None = None


class Event(Draft):
    player: Player | None = None
    """Whom it is about. What is about no player is recalled with all of them."""
    text: str = Field(min_length=1)
    speaker: str | None = None
    origin: Literal["player", "npc", "game", "hearsay"] | None = None
    """The default follows from the speaker."""


class Persona(Body):
    archetype: str = Field("", max_length=200)
    tone: str = ""
    description: str = ""


class SaveMemory(Command, Draft):
    """Its `key` is the memory's own, which belongs to its NPC and player and lasts as long."""

    npc: str
    key: str | None = None

    def players(self) -> list[str]:
        """Those whose purge may take it."""
        given = vars(self)
        return [it for it in (given["player"], given.get("speaker"), *self.concerns) if it]


class SaveInteraction(Interaction, SaveMemory):
    op = "save_interaction"


class SaveEvent(Event, SaveMemory):
    op = "save_event"


class SetPersona(Command, Persona):
    op = "persona"
    npc: str


class Page(Body):
    text: str = Field(min_length=1, examples=["The mill burned down last winter."])
    npcs: Annotated[list[Player], Field(max_length=1000)] | None = None
    factions: Annotated[list[Player], Field(max_length=1000)] | None = None
    """With neither `npcs` nor `factions`, everyone knows it."""
    concerns: list[Player] = Field([], max_length=1000)
    """Players that it concerns. A purge of any of them takes it."""


class SetLore(Command):
    """With no `text`, it deletes the page."""

    op = "lore"
    title: str
    text: str | None = None
    npcs: list[str] | None = None
    factions: list[str] | None = None
    concerns: list[str] = Field([])


class Condition(Body):
    player: Player
    condition: str = Field(min_length=1, max_length=1000, examples=["toll_paid"])


class Forget(Command):
    """For a player's own being, to be purged by all is also to leave the scene."""

    op = "forget"
    player: str
    npc: str | None = None
    purge: bool = False
    is_npc: bool = False
    """Another zone has an NPC of that name."""


# Those that a server gives itself.


class Forgotten(Forget):
    """All of `Forget` that is outside the memoir, which has forgotten them already."""

    op = "forgotten"


class Transition(Command):
    """Stores the progress of an NPC's machines with a player, and moves what they take or give."""

    op = "transition"
    npc: str
    player: str
    counts: dict[str, int]
    gifts: dict[str, int] = {}
    changes: dict[str, Any]
    memories: list[int]
    denied: list[str]


class NoteFile(Command):
    """Notes a vessel file's hash, so that at a restart an unchanged file undoes no upload."""

    op = "filed"
    name: str
    mark: str


class Step(Command):
    """Only keeps a key's answer. Each tick is a record of its own."""

    op = "step"
    until: int


class KeepAnswer(Command):
    """Only keeps a key's answer, for a request that isn't a command."""

    op = "route"
    answer: Any
    owners: Any


class Memories(Command):
    """An NPC's, after something other than a command has written to a zone's own memoir."""

    op = "memories"
    npc: str
    are_changes: bool = False
    """Whether the blob is from `MemoryChanges`. In format 1 it is all of them, as exported."""
    blob: bytes = b""


class Hook(Command):
    """The commands that a served game's own code gave in one go. A crash leaves all or none."""

    op = "hook"
    commands: list[dict[str, Any]]
    took_events: bool = False
    """It was given the waiting events without a tick."""


# Those that only a game's own code gives.


class Settle(Command):
    """The scene dealt with what had been done to bodies directly."""

    op = "settle"


class Define(Command):
    """Recipes, table minds and kinds were added or replaced. Each is its source, by its name."""

    op = "define"
    skills: dict[str, Any]
    minds: dict[str, Any]
    named: dict[str, Any]
    """The minds of the `Game`. One that isn't a table has no source."""
    kinds: dict[str, Any] = Field({})
    gone: list[str] = Field([])
    """The skills that were taken away."""
    interrupted: list[str] = Field([])
    """Skills in the game's code that had changed or gone, whose runs were ended."""
    offered: list[str] = Field([])
    """Optional built-in skills that a machine names. A replay has no machine to ask."""


class ChangeSetting(Command):
    """The declared map, day, factions or schedules had changed."""

    op = "setting"
    changes: list[Any]


class AddEntries(Command):
    """The scene file had gained beings, things or stock."""

    op = "entries"
    entries: dict[str, Any]


class ChangeWorld(Command):
    """A call of a `World` or a `Being`."""

    op = "world"
    method: str
    values: list[Any]


class Adopt(Command):
    op = "adopt"
    id: int
    name: str | None
    position: Any
    player: bool
    menace: bool


class Move(Command):
    op = "move"
    name: str
    position: Any


class Remove(Command):
    op = "destroy"
    name: str


class Export(Command):
    op = "export"
    being: str


class Import(Command):
    op = "import"
    data: str
    """In base64."""
    position: Any
    spec: dict[str, Any] | None
    purged: list[str]
