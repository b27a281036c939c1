"""What a server answers with.

These are plain dicts when the code runs. mypy holds the views, handlers and routes to them, and
OpenAPI is derived from them.
"""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from enliven._memory.nodes import Edge
from enliven._minds.llm.monitoring import Stats
from enliven._util.frozen import HAS_SOURCE
from enliven._vessel.diagram import Arrow, Node

_open = with_config(ConfigDict(extra="allow", use_attribute_docstrings=HAS_SOURCE))
"""For a reply that may have more keys than it lists."""


@with_config(ConfigDict(extra="forbid", use_attribute_docstrings=HAS_SOURCE))
class _Reply(TypedDict):
    pass


class Error(_Reply):
    error: str
    """A code, such as `not_found`."""
    message: str
    faults: NotRequired[list[str]]
    """Each thing that is wrong with a body, a vessel or a machine."""
    kind: NotRequired[str]
    """How a model failed."""


class Health(_Reply):
    status: Literal["ok"]


# The game


class Tick(_Reply):
    tick: int


class Digest(Tick):
    digest: str


class Saved(Tick):
    durable: bool
    """False if the server has no folder, so that nothing was written."""


class Restored(Saved):
    memories: bool
    """False if the snapshot had none, so that the memoir is as it was."""


class Clock(Tick):
    lockstep: bool
    paused: bool
    speed: float
    behind: float
    """Seconds by which the last tick was late, if that was more than a period."""
    lost: float
    """Seconds that the clock has given up in all."""


class Budget(_Reply):
    """Calls to models' services, by minds and judges together."""

    calls: int | None
    """The most that the game may make."""
    spent_calls: int
    """With `--data`, since the game began, and else since the server started."""
    spent_tokens: int


class Divergence(_Reply):
    first_tick: int
    ticks: int
    """How many gave other events than they first did."""


class Status(Clock):
    name: str
    game: str
    """An id that stays the same for as long as the game's folder lasts."""
    tick_rate: int
    beings: int
    durable: bool
    trouble: str | None
    """Why the clock has stopped and changes are refused, if they are."""
    space: Literal["plane", "game"]
    read_only: bool
    """Whether this request's token is only for watching."""
    attached: bool
    """Whether a game's own loop runs the scene, so that the server only shows it."""
    faults: dict[str, list[str]]
    """The files that couldn't be reloaded. Only the full token gets the checker's messages."""
    limits: dict[str, int]
    divergence: Divergence | None
    """How the journal of an earlier version replayed differently at this start, if it did."""
    budget: Budget | None
    """Null if the server has no hosted model."""


class ClusterStatus(Status):
    zones: list[dict[str, float]]
    """Each zone's `west`, `south`, `east` and `north`."""


class VesselEntry(_Reply):
    name: str
    in_use: bool
    states: list[str]


class Vessels(_Reply):
    vessels: list[VesselEntry]


class Loaded(_Reply):
    name: str
    reloaded: bool
    """Whether it replaced one that was in use."""
    warnings: list[str]


# The map, the time and factions


class MapSize(_Reply):
    width: int
    """Columns."""
    height: int
    tile: float
    """A tile's side, in metres."""


class MapPart(MapSize, Tick):
    column: int
    row: int
    rows: list[str]
    """From that column and row: `.` floor, `#` wall, and `O` open, `D` closed or `L` locked."""


class Path(_Reply):
    points: Sequence[Sequence[float]] | None
    """From the start to the end, or null if there is no way."""


class Day(_Reply):
    ticks: int
    """How many 24 hours take."""
    start: int
    """Seconds since midnight at tick 0."""


class Time(Tick):
    now: str
    """The game's date and time, in ISO 8601."""
    day: Day | None


class Faction(_Reply):
    hostile: list[str]
    """All that it is hostile to, whichever of the two says so."""
    fights: bool


class Factions(_Reply):
    factions: dict[str, Faction]


# Beings and things


class Journey(_Reply):
    to: Sequence[float]
    speed: float
    """Metres a second."""
    within: NotRequired[float]
    """In the game's own space, how near is near enough."""
    corners: NotRequired[Sequence[Sequence[float]]]
    """On a map, the next points of its way after `to`, if there are any."""


class Motion(_Reply):
    position: Sequence[float]
    journey: Journey | None
    faction: NotRequired[str]


class Layer(_Reply):
    state: str
    goal: str | None
    animation: str | None
    elapsed: float
    remaining: float | None


class Effect(_Reply):
    stacks: int
    remaining: float | None
    """Seconds until it ends, if it has an end."""


class Body(_Reply):
    id: int
    name: str | None
    vessel: str | None
    state: str
    goal: str | None
    elapsed: float
    remaining: float | None


class NamedBody(Body, Motion):
    """What the socket's events keep up to date."""

    player: bool
    menace: bool


class Member(Body):
    """A being of the crowd, which has no name."""

    animation: str | None
    needs: dict[str, float]
    flags: dict[str, bool]
    layers: dict[str, Layer]
    effects: dict[str, Effect]
    """The status effects that it has now."""
    speed: float
    """Its state's, in metres a second, scaled by its effects."""


class Being(Member, NamedBody):
    skill: str | None
    inventory: list[str]
    partner: str | None
    mind: dict[str, Any] | None
    """Its `kind`, with any `weights` and `machine`. The kind `table` has the mind's `source`."""


class Thing(_Reply):
    name: str
    kind: str
    position: Sequence[float]
    holder: str | None
    left: float | None
    count: NotRequired[int]
    """How many are in its stack, if that is more than one."""
    owner: NotRequired[str]
    price: NotRequired[int]
    """Coins for each: its own price, or else its kind's."""
    meta: NotRequired[Any]
    """The game's own JSON. It needs the full token."""


class Page(_Reply):
    total: int
    next: str | None
    """What to give as `after` for the next page, if there is one."""


class Beings(Page):
    beings: list[Being]


class Things(Page):
    things: list[Thing]


class Ids(_Reply):
    ids: list[int]


class Verdict(_Reply):
    outcome: str
    """`forced` if the rules were skipped."""
    reason: str | None
    target: str | None
    via: list[str]
    wait: float | None
    message: str


# Skills and minds


class Tool(_Reply):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class Skills(_Reply):
    skills: list[Tool]


@_open
class ToolResult(TypedDict):
    """It has more, depending on the skill and the outcome."""

    accepted: bool
    finalState: str | None
    reason: NotRequired[str | None]
    message: NotRequired[str]


class Noticed(_Reply):
    noticed: bool


class Seen(_Reply):
    id: str
    kind: str
    distance: float
    skills: Sequence[str]
    state: str | None
    marks: Sequence[str]
    position: Sequence[float]
    faction: str | None
    stack: int
    """How many there are of a thing."""
    owner: str | None
    price: int | None


class Happening(_Reply):
    kind: str
    who: str | None
    text: str
    to: str | None
    concerns: Sequence[str]
    """The players that it concerns."""


class Observation(_Reply):
    text: str
    """All of it, as a prompt would have it."""
    name: str
    time: float
    now: str
    """The game's date and time, in ISO 8601."""
    faction: str | None
    coins: int
    schedule: dict[str, Any] | None
    """The call that its schedule asks for now, as a body for `calls`."""
    state: str
    layers: dict[str, str]
    effects: dict[str, Effect]
    needs: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    """Each need's `min` and `max`."""
    urgent: Sequence[str]
    flags: dict[str, bool]
    position: Sequence[float]
    home: Sequence[float]
    menace: bool
    inventory: list[Seen]
    things: list[Seen]
    beings: list[Seen]
    happenings: list[Happening]
    last: dict[str, Any] | None
    skill: str | None
    plan: str | None
    partner: str | None
    my_turn: bool
    last_line: str | None
    why: Sequence[str]
    concerns: Sequence[str]
    """With a `player`, those whose names or words are in it."""
    skills: list[str]


# Memory


@_open
class Memory(TypedDict):
    """An episode adds `speaker`, `said`, `reply`, `scripted` and `trade`, and a fact its parts."""

    kind: Literal["episode", "fact", "insight"]
    id: int
    npc: str
    player: str | None
    text: str
    at: str
    """ISO 8601, with an offset if it was given with one."""
    importance: float
    pinned: bool
    private: bool
    heard_from: list[str]
    origin: Literal["player", "npc", "game", "hearsay"]
    concerns: list[str]
    """The players that it concerns beside the one under whom it is filed."""


class Memories(_Reply):
    memories: list[Memory]


class Transition(_Reply):
    previous: str
    state: str
    condition: str
    judge: str | None
    """Null for a transition by `when`, `after` or the game's word."""
    evidence: Memory | None
    """Null for those too, or if it has been forgotten since."""
    takes: dict[str, int]
    """What goes from the player to the NPC, by kind. With no scene, the game must move it."""
    gives: dict[str, int]
    quest: str | None


class Standing(_Reply):
    """Where an NPC's machines stand with a player."""

    state: str | None
    """That of its own machine, if it has one."""
    variables: dict[str, float]
    """A quest's are named `QUEST.VARIABLE`."""
    quests: dict[str, str]
    """The state of each."""


class Fired(Standing):
    fired: bool
    """False if no machine's state has that transition, or the facts don't allow it."""
    decisions: list[Transition]


class Sentence(_Reply):
    text: str
    emotion: str | None


class DialogueReply(Standing, Sentence):
    scripted: bool
    """Whether the text is one of the state's `lines` or an ellipsis, in place of the model's."""
    decisions: list[Transition]
    error: Error | None
    """A failure of the model or the judge that left something to return."""


class Summary(_Reply):
    summary: str
    """Empty if the NPC has nothing to tell of the player."""


class LorePage(_Reply):
    title: str
    text: str
    npcs: Sequence[str]
    factions: Sequence[str]
    concerns: Sequence[str]


class Lore(Page):
    pages: list[LorePage]


class Changed(_Reply):
    changed: bool
    """False if it was so already."""


class Evaluation(_Reply):
    state: str
    """That of the NPC's own machine, or else of the first quest."""
    variables: dict[str, float]
    quests: dict[str, str]
    judged: bool
    """False if there were no new memories, so that no judge was asked."""
    transitions: list[Transition]


# The viewer


class CallEntry(Tick):
    kind: Literal["call"]
    cursor: int
    """The socket's cursor before the events that it caused."""
    skill: str
    arguments: dict[str, Any] | None
    """Null if they couldn't be read."""
    result: dict[str, Any]
    player: str | None


class ProposalEntry(Tick):
    kind: Literal["proposal"]
    cursor: int
    state: str | None
    verdict: Verdict


class Timeline(_Reply):
    entries: list[CallEntry | ProposalEntry]
    """Oldest first."""


class ModelCall(_Reply):
    name: str
    arguments: Any
    result: dict[str, Any] | None
    """Null unless the call has been made."""


class Exchange(_Reply):
    player: str | None
    asked: int
    landed: int
    prompt: str
    outcome: str
    error: str | None
    text: str
    calls: list[ModelCall]


class ScoredOption(_Reply):
    skill: str | None
    """Null is to carry on."""
    target: str | None
    score: float
    chance: float
    chosen: bool


class Decision(_Reply):
    tick: int
    options: list[ScoredOption]
    """Best first."""


class MachineState(_Reply):
    player: str
    quest: str | None
    """Null for the being's own machine."""
    state: str
    variables: dict[str, float]


class Shown(_Reply):
    machines: list[MachineState]
    """Those of its `MemoirMind`, with up to 50 players."""
    exchanges: list[Exchange]
    """Oldest first."""
    instructions: str | None
    """Those of the latest exchange."""
    observation: str | None
    """What a mind would be shown now. Null if there are exchanges."""
    decision: Decision | None
    """Its table mind's latest choice of a skill since this route was first asked about it."""
    options: list[ScoredOption] | None
    """What its table mind would choose among now. Null if it has another mind, or none."""


class MemoryNode(_Reply):
    id: str
    kind: Literal["episode", "fact", "insight"]
    text: str
    about: str | None
    speaker: str | None
    importance: float
    heard_from: Sequence[str]
    ended: bool
    """Whether it is a fact that no longer holds."""


class EntityNode(_Reply):
    id: str
    name: str


class MemoryEdge(_Reply):
    source: str
    target: str
    kind: Edge


class MemoryGraph(_Reply):
    subjects: list[str]
    """Those whom it has memories about, the latest first."""
    memories: list[MemoryNode]
    """Newest first."""
    entities: list[EntityNode]
    edges: list[MemoryEdge]


class Urgency(_Reply):
    above: float | None
    below: float | None


class NeedRange(_Reply):
    min: float
    max: float


class DeclaredEffect(_Reply):
    notes: str
    stacks: int
    """The most that it can have."""
    duration: float | None


class CancelWindow(_Reply):
    target: str
    """A state or a tag."""
    opens: int
    closes: int | None
    """The last tick at which it is open, if it closes."""


class Cue(_Reply):
    name: str
    at: int


class StateTicks(_Reply):
    shortest: int | None
    longest: int | None
    """Its own length is from `shortest` to this. Both are null if it is open-ended."""
    loop: int | None
    """The length of its animation."""
    lock: int | Literal["end", "loop"]
    """When its lock opens: after so many ticks, at its end, or at the end of each loop."""
    windows: list[CancelWindow]
    cues: list[Cue]


class Diagram(_Reply):
    nodes: list[Node]
    arrows: list[Arrow]
    omitted: int
    """Arrows that were left out."""
    needs: dict[str, Urgency]
    """Those that can become urgent."""
    ranges: dict[str, NeedRange]
    """Of every need."""
    effects: dict[str, DeclaredEffect]
    ticks: dict[str, StateTicks]
    """Each state's times, in ticks from its entry."""


class Shades(_Reply):
    rows: list[str]
    """A digit for each square of tiles: about how many eighths of it aren't floor."""


class Kinds(_Reply):
    kinds: list[str]


class Timing(Tick):
    lateness: float
    seconds: float


class ServerStats(Tick):
    census: dict[str, int]
    """How many beings are in each base state that has any."""
    crowd: int
    """Beings with no name."""
    timings: list[Timing]
    """The latest ticks, oldest first."""
    model: Stats | None
    sight: float
    """How many metres a being can see."""
