"""Minds for a scene's beings, and what they are shown."""

from enliven._minds.builtin import RandomMind, UtilityMind
from enliven._minds.dialogue.replies import DialogueReply, Firing, Piece, Update
from enliven._minds.dialogue.stream import DialogueStream
from enliven._minds.fsm.mind import MemoirMind
from enliven._minds.llm.mind import LlmMind
from enliven._minds.llm.models import ScriptedModel
from enliven._minds.llm.monitoring import Exchange, Prices, Stats
from enliven._providers.budget import Budget
from enliven._scene.observations import Mind, Observation, Option, Seen
from enliven._scene.records import Happening
from enliven._scene.sentences import Sentence
from enliven._scene.table_mind import TableMind

__all__ = [
    "Budget",
    "DialogueReply",
    "DialogueStream",
    "Exchange",
    "Firing",
    "Happening",
    "LlmMind",
    "MemoirMind",
    "Mind",
    "Observation",
    "Option",
    "Piece",
    "Prices",
    "RandomMind",
    "ScriptedModel",
    "Seen",
    "Sentence",
    "Stats",
    "TableMind",
    "Update",
    "UtilityMind",
]
