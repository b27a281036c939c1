"""Minds for a scene's beings, and what they are shown."""

from enliven._minds.builtin import RandomMind, UtilityMind
from enliven._minds.fsm.mind import MemoirMind
from enliven._minds.llm.mind import LlmMind, ScriptedModel
from enliven._minds.llm.monitoring import Exchange, Prices, Stats
from enliven._providers.budget import Budget
from enliven._scene.observations import Mind, Observation, Option, Seen
from enliven._scene.records import Happening
from enliven._scene.sentences import Sentence
from enliven._scene.table_mind import TableMind

__all__ = [
    "Budget",
    "Exchange",
    "Happening",
    "LlmMind",
    "MemoirMind",
    "Mind",
    "Observation",
    "Option",
    "Prices",
    "RandomMind",
    "ScriptedModel",
    "Seen",
    "Sentence",
    "Stats",
    "TableMind",
    "UtilityMind",
]
