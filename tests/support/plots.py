"""Machines that know facts, a quest, and a judge for them."""

import yaml

WARY = """\
initialState: wary
variables: {trust: 0}
states:
  wary:
    never_says: [the miller]
    transitions:
      player_offers_gold: {to: confides, requires: player.coin >= 50, takes: {coin: 50}}
      player_is_kind: {to: wary, adds: {trust: 1}}
      trusted: {to: confides, when: trust >= 3}
      toll_paid: {to: confides, from: []}
  confides:
    knows: [I saw Odo at the mill at midnight.]
    transitions:
      regrets_it: {to: wary, after: 10m, adds: {trust: -3}}
"""
SECRET = "I saw Odo at the mill at midnight."

_LOCKET = """\
quest: locket
initialState: lost
variables: {clues: 0}
states:
  lost:
    transitions:
      player_asks: {to: sought, adds: {clues: 1}}
  sought:
    knows: The widow has lost a locket.
    npcs:
      widow: {knows: It was Odo's gift., lines: "Have you found it?"}
    transitions:
      player_returns_it: {to: returned, with: widow, takes: {rock: 1}, gives: {coin: 5}}
  returned: {}
"""
_WORDS = {
    "player_offers_gold": "gold",
    "player_is_kind": "kind",
    "player_asks": "help",
    "player_returns_it": "locket",
}


def wary(regret="10m"):
    return yaml.safe_load(WARY.replace("10m", regret))


def locket():
    return yaml.safe_load(_LOCKET)


def machine(states, **keys):
    """From YAML for its states, of which the first is the initial one."""
    states = yaml.safe_load(states)
    return {"initialState": next(iter(states)), "states": states, **keys}


class Judge:
    """Goes by a word for each condition, and cites the latest memory that has it."""

    def __init__(self):
        self.questions = []

    @property
    def asked(self):
        return {name for it in self.questions for name in it.conditions}

    def __call__(self, question):
        self.questions.append(question)
        conditions, memories = question.conditions, question.memories
        return {name: it for name in conditions for it in memories if _WORDS[name] in it.text}
