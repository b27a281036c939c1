"""The stored names and types of the JSON in a scene's snapshot, an exported being and a journal.

In format 2 the engine has the beings, things, runs and talks as records, which it checks itself.
"""

from functools import cached_property
from types import GenericAlias
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictBytes,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses typing's.

from enliven._codes import Cause, EventKind
from enliven._memory.nodes import Trade
from enliven._memory.stores import store
from enliven._providers.base import Failure
from enliven._scene.events import Ending
from enliven._scene.space import BEINGS, LANDMARKS


class Unsound(Exception):
    """Stored data is damaged. The text is the place in the data, and what is wrong there."""


class Format:
    """A type that stored data must have. Its validator is built on first use."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._annotation)

    def check(self, data: object, *place: str | int) -> None:
        try:
            self._adapter.validator.validate_python(data)
        except ValidationError as error:
            fault = error.errors(include_url=False, include_input=False)[0]
            # In a union, pydantic adds the member's type, such as `tuple[str, int]`.
            keys = [it for it in map(str, fault["loc"]) if not it.endswith("]")]
            where = ".".join([*map(str, place), *keys]) or "its data"
            raise Unsound(f"{where:.100}: {fault['msg']:.200}") from None


@with_config(ConfigDict(extra="forbid"))
class _Exact(TypedDict):
    """An object with no keys but those declared."""


_T = TypeVar("_T")
_List = Annotated[list[_T], Field(fail_fast=True)]
_Some = Annotated[list[_T], Field(min_length=1, fail_fast=True)]
_ByName = dict[StrictStr, _T]
_Object = _ByName[Any]

_Utf8 = Annotated[StrictStr, Field(min_length=0)]
"""Text that UTF-8 can hold, which any limit on its length has pydantic check."""
_Names = _List[_Utf8]
_Count = Annotated[StrictInt, Field(ge=0, le=2**63 - 1)]
_Tick = Annotated[StrictInt, Field(ge=-(2**63), le=2**63 - 1)]
_RunNumber = Annotated[StrictInt, Field(ge=-1, le=2**63 - 1)]
_Version = Annotated[StrictInt, Field(ge=2, le=2)]
_Real = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Size = Annotated[_Real, Field(ge=0, le=30 * 86400)]
_Speed = Annotated[_Real, Field(ge=0, le=1e12)]
_Coordinate = Annotated[_Real, Field(ge=-1e12, le=1e12)]
_Position = Annotated[list[_Coordinate], Field(min_length=2, max_length=3)]
_Point = tuple[_Coordinate, _Coordinate]
_UtcOffset = Annotated[StrictInt, Field(gt=-86400 * 10**6, lt=86400 * 10**6)]
_Microseconds = Annotated[StrictInt, Field(ge=-62_135_683_200 * 10**6, le=253_402_387_200 * 10**6)]
"""The years 1 to 9999, and a day either side."""


def _one_of(*names: str) -> Any:
    return Literal[names]


_Happening = (
    tuple[StrictStr, _Utf8 | None, _Utf8, _Utf8 | None, _Names]
    | tuple[StrictStr, _Utf8 | None, _Utf8, _Utf8 | None]
)
_Luck = tuple[Annotated[StrictInt, Field(ge=0, le=2**64 - 1)], _Count, _Tick]
_Timer = tuple[_Tick, tuple[Literal["run", "talk", "idle", "menace"], _Utf8 | _Count]]
_Leg = tuple[_Point, _Point, _Tick, _Speed]


class _MachinesSpec(_Exact):
    kind: _Utf8
    weights: NotRequired[_ByName[_Real] | None]
    source: NotRequired[_Object]
    machine: _Utf8 | _Object | _Some[_Utf8 | _Object]


_Mind = (
    tuple[Literal["random"]]
    | tuple[Literal["utility"], _ByName[_Real]]
    | tuple[Literal["named"], _Utf8]
    | tuple[Literal["table"], _Object]
    | tuple[Literal["machines"], _MachinesSpec]
)


class _Result(_Exact):
    skill: StrictStr
    outcome: StrictStr
    result: NotRequired[Any]


class _Refusal(_Exact):
    skill: StrictStr
    outcome: StrictStr
    reason: StrictStr
    message: StrictStr


class _Actor(_Exact):
    name: _Utf8
    id: Annotated[StrictInt, Field(ge=0, le=2**48)]
    home: _Position
    player: StrictBool
    menace: StrictBool
    dead: StrictBool
    heading: _Point
    carried: _Names
    goals: _ByName[StrictStr]
    happenings: _List[_Happening]
    last: _Result | _Refusal | None
    last_for: _Utf8
    why: _List[StrictStr]
    refusals: Annotated[StrictInt, Field(ge=0, le=10)]
    run: _Count | None
    queued: _Count | None
    runs: _List[_Count]
    partner: _Utf8 | None
    focus: _Utf8
    alarmed: _Names


class _SceneActor(_Actor):
    minded: StrictBool
    luck: NotRequired[_Luck]


class _ExportedActor(_Actor):
    luck: _Luck


class _Kind(_Exact):
    portable: StrictBool
    landmark: StrictBool
    eat: _ByName[_Real] | None
    drink: _ByName[_Real] | None
    use: _ByName[_Real] | None
    portions: _Real
    yields: _Utf8 | None
    stock: _Real
    regrows: _Real | None
    description: StrictStr
    applies: NotRequired[_Names]
    price: NotRequired[Annotated[StrictInt, Field(ge=0, le=10**9)] | None]


class _Go(_Exact):
    to: StrictStr | _Position
    within: _Size
    role: StrictStr | _List[StrictStr]
    seconds: _Size | None
    closer: _Size


class _Do(_Exact):
    role: StrictStr | _List[StrictStr]
    seconds: _Size | None
    until: StrictStr | None
    toward: _Position | None
    state: StrictStr | None


class _Wait(_Exact):
    seconds: _Size


class _Consult(_Exact):
    reflect: Any
    words: StrictStr | None


class _Run(_Exact):
    actor: _Utf8
    skill: _Utf8
    arguments: _Object
    given: _Object
    number: Annotated[StrictInt, Field(ge=1, le=2**63 - 1)]
    call_id: StrictStr
    began: _Tick
    player: _Utf8
    stage: _Count
    draws: _Count
    endless: StrictBool
    scratch: _Object
    needs: _Names
    steps: _Some[tuple[Literal["Go", "Do", "Finish", "Wait", "Consult"], _Object]]
    state: _Utf8 | None
    asked: _Tick
    parked: _Utf8 | None
    entered: _Tick | None
    ends: _Tick | None
    deadline: _Tick | None
    aim: _Position | None


class _Talk(_Exact):
    pair: tuple[_Utf8, _Utf8]
    engaged: StrictBool
    turn: _Utf8 | None
    speaking: StrictBool
    lines: _Count
    last_line: _Utf8 | None
    spoke: _Names
    over: StrictBool


class _PlainController(_Exact):
    kind: Literal["plain"]
    rest: tuple[_List[StrictStr], _List[tuple[_Tick, _Happening]], _Count, _Tick]


class _Plan(_Exact):
    player: _Utf8
    exchange: _Count
    began: _Tick
    partner: _Utf8 | None
    next: _Count
    run: _RunNumber | None
    last: _Result | _Refusal | None
    learnt: StrictBool
    concerns: NotRequired[_Names]
    named: NotRequired[_Names]
    owes: NotRequired[StrictBool]


_Calls = _List[tuple[StrictStr, StrictStr, Any]]
_Turn = (
    tuple[StrictStr, _Calls, Any, _List[_Object], _Names, _Names, _List[_Count]]
    | tuple[StrictStr, _Calls, Any, _List[_Object], _Names, _Names]
    | tuple[StrictStr, _Calls, Any, _List[_Object]]
)
_News = _List[tuple[_Tick, _Utf8, StrictBool, _Happening]]
_Failure: Any = _one_of(*(it.value for it in Failure))


class _Withheld(_Exact):
    lines: _List[_Count]
    earlier: _List[_Count]
    memories: _List[_Count]
    suspects: _List[_Count] | None
    until: _Tick


class _Reply(_Exact):
    player: _Utf8
    concerns: _Names
    sighted: _Names
    partner: _Utf8 | None
    asked: _Tick
    news: _News
    instructions: StrictStr
    prompt: StrictStr
    recalled: _List[_Count]
    is_too_dear: StrictBool
    is_retry: StrictBool
    is_dialogue: NotRequired[StrictBool]
    secrets: NotRequired[_List[_Count]]
    answer: tuple[_Calls, StrictStr, Any] | None
    error: tuple[StrictStr, _Failure, StrictBool] | None


class _Pace(_Exact):
    pressing: StrictBool
    due: _Tick
    benched: _Tick
    since: _Tick | None
    misses: _Count
    lulls: _Count


class _LlmController(_Exact):
    kind: Literal["llm"]
    history: _ByName[_List[_Turn]]
    news: tuple[_News, _ByName[_Tick | tuple[_Tick, _Names]], _Utf8, _Tick]
    pace: _Pace
    plan: _Plan | None
    before: _Plan | None
    nudge: StrictBool
    cover: tuple[StrictStr | None, _PlainController]
    attended: NotRequired[StrictBool | None]
    own_run: NotRequired[_RunNumber | None]
    withheld: NotRequired[_ByName[_Withheld]]
    reply: NotRequired[_Reply | None]


class _Order(_Exact):
    state: StrictStr
    since: _Count
    next: _Count
    is_repeat: StrictBool
    run: _RunNumber | None
    not_before: _Tick


_Progress = tuple[StrictStr, _Count, _ByName[_Real], _Tick | None, _ByName[_Count], _Count]


class _MachinesController(_Exact):
    kind: Literal["machines"]
    inner: Annotated[_LlmController | _PlainController, Field(discriminator="kind")]
    standings: _ByName[tuple[StrictStr, _Count]]
    progress: NotRequired[_ByName[_ByName[_Progress]]]
    unjudged: NotRequired[_ByName[tuple[_Happening, _List[StrictStr]]]]
    fired: NotRequired[_List[tuple[StrictStr, StrictStr]]]
    paid: NotRequired[_List[StrictStr]]
    met: NotRequired[_ByName[_Tick]]
    orders: tuple[_ByName[_Order], _RunNumber | None]
    rest: tuple[
        StrictBool,
        _List[StrictStr],
        _List[tuple[_Tick, _Happening]],
        _ByName[_Tick],
        _ByName[tuple[StrictStr, _Count]] | _Count,
    ]


_Controller = Annotated[_LlmController | _MachinesController, Field(discriminator="kind")]
_Ending: Any = _one_of(*(it.value for it in Ending))
_SceneEventKind: Any = _one_of(
    EventKind.SAID.value, EventKind.SKILL_ENDED.value, EventKind.REFUSED.value, EventKind.HIT.value
)


class _SceneEvent(_Exact):
    tick: _Count
    being: _Count
    kind: _SceneEventKind
    state: _Utf8
    name: _Utf8
    cause: _Ending | None
    text: StrictStr | None
    to: StrictStr | None
    call_id: StrictStr | None
    skill: StrictStr | None
    arguments: _Object | None
    result: Any
    previous: None
    cue: None
    need: _Utf8 | None
    emotion: NotRequired[_Utf8 | None]
    amount: NotRequired[_Real | None]
    left: NotRequired[_Real | None]
    concerns: NotRequired[_Names]


_NOT_OF_BODIES = EventKind.SAID, EventKind.SKILL_ENDED, EventKind.CROSSED, EventKind.REFUSED
_BODY_KINDS = frozenset(it.code for it in EventKind if it not in _NOT_OF_BODIES)


def _body_kind(code: int) -> int:
    if code not in _BODY_KINDS:
        raise ValueError("no event of a body has this kind")
    return code


_NameId = Annotated[StrictInt, Field(ge=-1, le=2**15 - 1)]
_BodyEvent = tuple[
    _Count,
    _Tick,
    Annotated[StrictInt, Field(ge=0, le=2**15 - 1)],
    _NameId,
    _NameId,
    Annotated[StrictInt, AfterValidator(_body_kind)],
    Annotated[StrictInt, Field(ge=-1, le=len(Cause) - 1)],
]
_Layer = Annotated[StrictInt, Field(ge=BEINGS, le=LANDMARKS)]


class _AnyScene(_Exact):
    rules: _Object
    size: Annotated[_Real, Field(ge=1, le=2e6)] | None
    kinds: _ByName[_Kind]
    start: tuple[_Microseconds, _UtcOffset | None]
    events: _List[_Some[Any]]
    minds: _ByName[_Mind | None]
    pilots: _ByName[_Controller | None]
    skills: _Names
    own_rules: StrictBool
    answers: _List[tuple[_Count, Any]]
    lineage: _Utf8
    checkpoint: _Utf8 | None


class _Scene1(_AnyScene):
    actors: _List[_SceneActor]
    things: _List[tuple[_Utf8, _Utf8, _Real, _Tick, _Utf8 | None]]
    ground: _List[tuple[_Utf8, _Layer, _Utf8, _Position, tuple[_Position, Any, _Speed] | None]]
    runs: _List[_Run]
    talks: _ByName[_Talk]
    timers: _List[_Timer]
    due: _Names
    reports: _List[tuple[_Utf8, StrictBool]]
    counts: tuple[Annotated[StrictInt, Field(ge=0, le=2**62 + 2**61)], _Count]
    players: _Names
    abroad: NotRequired[_Names]
    signposts: NotRequired[_Names]
    notes: _ByName[_ByName[_Object]]
    reloaded: StrictBool


_Functions = _List[tuple[_Count, _Utf8, _Object, _Object]]
_Journey = tuple[_Position, _Speed, _Size]


@with_config(ConfigDict(extra="allow"))
class _Spec(TypedDict):
    kind: _Utf8


class _Declared(_Exact):
    recipes: _ByName[_Object]
    versions: _ByName[_Utf8]
    gone: NotRequired[_Names]
    offered: NotRequired[_Names]
    library: _ByName[_Object]
    named: _ByName[_Object | None]
    tables: Annotated[_List[tuple[_Spec | None, _Object] | None], Field(max_length=65_535)]


_Line = Annotated[StrictInt, Field(ge=0, lt=2**14)]
_Copies = Annotated[StrictInt, Field(ge=1, le=10**7)]


class _Map(_Exact, total=False):
    doors: _ByName[_Some[tuple[_Line, _Line]]]
    originals: _Some[tuple[_Line, _Line, Annotated[StrictInt, Field(ge=0, le=4)]]]
    copies: tuple[_Copies, _Copies, Annotated[StrictStr, Field(min_length=1)], _Speed]


class _Scene(_AnyScene):
    day: NotRequired[Annotated[_Size, Field(ge=1)]]
    map: NotRequired[_Map]
    marks: NotRequired[_ByName[_ByName[StrictStr]]]
    placed: NotRequired[_ByName[_ByName[_Count]]]
    format: _Version
    records: StrictBytes
    declared: _Declared
    functions: _Functions
    ground: _List[tuple[_Utf8, _Layer, _Position, _Journey | None]]
    avatars: _Names
    compact: StrictBool
    mind_states: NotRequired[_Object]
    hook_read: NotRequired[_Count]
    game_read: NotRequired[_Count]
    data: NotRequired[_Object]
    specs: NotRequired[_ByName[_Spec]]
    purged: _Count


class _AnyBeing(_Exact):
    position: Annotated[
        list[Annotated[_Real, Field(ge=-1e9, le=1e9)]], Field(min_length=2, max_length=3)
    ]
    kinds: _ByName[_Kind]
    answers: _List[tuple[_Count, Any]]
    has_memories: StrictBool
    minded: StrictBool
    mind: _Mind | None
    pilot: _Controller | None


class _Being1(_AnyBeing):
    tick: Annotated[StrictInt, Field(ge=0, le=2**62)]
    actor: _ExportedActor
    leg: _Leg | None
    things: _List[tuple[_Utf8, _Utf8, _Real, _Tick]]
    runs: _List[_Run]
    talks: _List[_Talk]
    timers: _List[_Timer]
    notes: _ByName[_Object] | None
    players: _Names
    acquaintances: _Names


class _Traveller(_Exact):
    name: _Utf8
    was_talking: StrictBool


class _Being(_AnyBeing):
    format: _Version
    actor: _Traveller
    records: _Object
    versions: _ByName[_Utf8]
    functions: _Functions
    purges: _Names
    offered: NotRequired[_Names]
    mind_state: NotRequired[Any]


class _Extra(_Exact, total=False):
    private: StrictBool
    single: StrictBool
    scripted: StrictBool
    trade: Trade
    mentions: _Names
    heard_from: _Names
    rests_on: _Names
    npcs: _Names
    factions: _Names
    headings: _List[_Utf8]
    through: _Tick
    parties: _Names
    subject: _Utf8
    relation: _Utf8
    value: _Utf8
    sources: _List[_Count]
    origin: _Count
    copy_of: _Count


_RECORD_1 = (
    Annotated[StrictInt, Field(ge=0, le=2**61)],
    *(store.Kind, _Microseconds, _UtcOffset | None),
    Annotated[_Real, Field(ge=0, le=1)],
    StrictBool | Annotated[StrictInt, Field(ge=0, le=1)],
    *(_Utf8, _Utf8 | None, _Utf8 | None, _Utf8 | None, _Tick | None, _Utf8 | None),
)
_RECORD_2 = (*_RECORD_1, Literal["player", "npc", "game", "hearsay"] | None, _Utf8 | None)
_Record: Any = GenericAlias(tuple, _RECORD_2) | GenericAlias(tuple, _RECORD_1)

SCENE, BEING = Format(_Scene), Format(_Being)
SCENE_1, BEING_1 = Format(_Scene1), Format(_Being1)
STEPS = {
    "Go": Format(_Go),
    "Do": Format(_Do),
    "Finish": Format(_Exact),
    "Wait": Format(_Wait),
    "Consult": Format(_Consult),
}
BODY_EVENTS, SCENE_EVENTS = Format(_Some[_BodyEvent]), Format(_List[_SceneEvent])
LEG, GAME_JOURNEY = Format(_Leg), Format(_Journey)
RECORD, MEMORIES = Format(_Record), Format(_List[tuple[_Utf8 | None, _List[_Record]]])
CONCERNS, EXTRA = Format(_Names), Format(_Extra)
