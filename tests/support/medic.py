"""A scene file with a recipe and a table mind of its own."""

MEDIC = """\
skills:
  bandage:
    description: Dress another being's wounds.
    arguments: {targetId: being}
    steps:
      - require: {when: target.health < 100, reason: wrong_target, message: They aren't hurt.}
      - go: {to: target, within: 1}
      - do: use
      - change: {of: target, needs: {health: 20}}
minds:
  medic:
    extends: utility
    options:
      - {for: beings, when: target.health < 50, do: bandage, score: 3 - target.distance / 30}
beings:
  Ida: {at: [0, 0], mind: medic}
"""
