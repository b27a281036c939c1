"""What a client may say as JSON."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from enliven._protocol import commands, questions
from enliven._protocol.commands import Body, OptionalText, Position, Seconds, Strict, Text, whole
from enliven._protocol.limits import Refused

MOST_IN_A_LIST = 100_000
MOST_PROPOSALS = 10_000
MOST_NEEDS = 32
HEARTBEAT_SECONDS = 0.2

_Count = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(whole)]
# In a long list, only those that are written as floats cost a call to Python.
_Id = Annotated[Annotated[int, Field(ge=0, lt=2**63)] | _Count, Field(union_mode="left_to_right")]
_Being = Annotated[Text | _Id, Field(union_mode="left_to_right")]
_Metres = Annotated[float, Field(ge=-1e9, le=1e9)]
RequestId = Annotated[int, Field(gt=-(2**63), lt=2**63), BeforeValidator(whole)] | Text | None


class Circle(Strict):
    x: _Metres
    y: _Metres
    radius: Annotated[float, Field(ge=0, le=1e9)]


class Subscribe(Body):
    beings: Literal["all", "named", ""] | Annotated[list[_Being], Field(fail_fast=True)] | None = (
        None
    )
    region: Circle | None = None
    cursor: int | None = None
    game: Text | None = None
    format: Literal["json", "packed", ""] = "json"
    needs: Annotated[list[Text], Field(max_length=MOST_NEEDS)] | None = None
    needs_interval: Annotated[float, Field(ge=0, le=10)] | None = None
    heartbeat: Annotated[float, Field(ge=0, le=HEARTBEAT_SECONDS)] | None = None


class Proposal(Strict):
    being: _Being
    state: Text
    duration: Seconds | None = None


class Propose(Body):
    proposals: Annotated[list[Proposal], Field(fail_fast=True)]


class DespawnMany(Body):
    ids: Annotated[list[_Id], Field(fail_fast=True)]


class Move(Strict):
    being: _Being
    position: Position


class Positions(Body):
    moves: Annotated[list[Move], Field(fail_fast=True)]


class Batch(Body):
    """It has the fields of its `command`."""

    command: ClassVar[type[commands.Batch]]
    beings: Annotated[list[_Being], Field(fail_fast=True)]


class SetNeeds(Batch):
    command = commands.SetNeeds
    need: Text
    values: Annotated[list[float], Field(fail_fast=True)] | float


class ChangeNeeds(SetNeeds):
    command = commands.ChangeNeeds


class ApplyEffect(Batch):
    command = commands.ApplyEffect
    effect: Text
    duration: Seconds | None = None


class RemoveEffect(Batch):
    command = commands.RemoveEffect
    effect: Text


class Fire(commands.Condition):
    being: Text


class UpdateThing(commands.ThingChanges):
    name: Text


_BODIES: dict[str, type[BaseModel]] = {
    "subscribe": Subscribe,
    "propose": Propose,
    "spawn": commands.Spawn,
    "spawn_many": commands.SpawnMany,
    "despawn": commands.Despawn,
    "despawn_many": DespawnMany,
    "positions": Positions,
    "update": commands.Update,
    "set_needs": SetNeeds,
    "change_needs": ChangeNeeds,
    "apply_effect": ApplyEffect,
    "remove_effect": RemoveEffect,
    "report": commands.Report,
    "call": commands.Call,
    "fire": Fire,
    "step": commands.Steps,
    "map": questions.Area,
    "path": questions.Way,
    "set_tile": commands.SetTile,
    "set_door": commands.SetDoor,
    "set_faction": commands.SetFaction,
    "set_party": commands.SetParty,
    "set_hostile": commands.SetHostile,
    "set_schedule": commands.SetSchedule,
    "wake": commands.Wake,
    "update_thing": UpdateThing,
}
"""By `type`. A batch is packed into a command's blob, and most others are commands as they are."""


_LONGEST = {"proposals": MOST_PROPOSALS, "beings": MOST_IN_A_LIST, "values": MOST_IN_A_LIST}


class _Envelope(Strict):
    type: Literal[*_BODIES]  # type: ignore[valid-type]
    id: RequestId = None
    key: OptionalText = None


class Request(NamedTuple):
    id: RequestId
    key: str | None
    body: BaseModel


_ID: TypeAdapter[RequestId] = TypeAdapter(RequestId, config=ConfigDict(strict=True))


def id_in(data: Any) -> RequestId:
    """As much of a request as its refusal needs."""
    try:
        return _ID.validate_python(data.get("id") if isinstance(data, dict) else None)
    except ValidationError:
        return None


def parse(data: Any) -> Request:
    if isinstance(data, dict):
        # Checking a long list takes longer than refusing it.
        for field, most in _LONGEST.items():
            if isinstance(items := data.get(field), list) and len(items) > most:
                raise Refused(
                    413, "limit", f"That is {len(items):,} {field}; the limit is {most:,}."
                )
    kind: list[str] = []
    try:
        rest = dict(data) if isinstance(data, dict) else {}
        own = {key: rest.pop(key) for key in ("type", "id", "key") if key in rest}
        envelope = _Envelope.model_validate(own if isinstance(data, dict) else data)
        kind.append(envelope.type)
        return Request(envelope.id, envelope.key, _BODIES[envelope.type].model_validate(rest))
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        where = ".".join(map(str, [*kind, *fault["loc"]])) or "the message"
        raise Refused(422, "invalid", f"{where[:100]}: {fault['msg'][:300]}") from None
