"""What a client may ask about the map, over HTTP or the socket. A question changes nothing."""

from typing import Annotated

from pydantic import Field

from enliven._protocol.commands import Body, Position, Text

USUAL_SIDE = 240
"""A square of this many tiles fits in the socket's default message."""
Index = Annotated[int, Field(ge=0, lt=2**31)]
Side = Annotated[int, Field(ge=1, le=512)]


class Area(Body):
    column: Index = 0
    row: Index = 0
    columns: Side = USUAL_SIDE
    rows: Side = USUAL_SIDE


class Way(Body):
    start: Text | Position = Field(examples=[[0.5, 0.5]])
    """A position, or the name of a being or a thing."""
    end: Text | Position = Field(examples=[[1.5, 0.5]])
