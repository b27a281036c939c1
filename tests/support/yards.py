"""A small scene with a map, a day and factions, for tests of the server."""

ROWS = [
    "####################",
    "#........#.........#",
    "#........#.........#",
    "#........D.........#",
    "#........#.........#",
    "#........#.........#",
    "####################",
]
YARD = f"""
map: {{rows: {ROWS}}}
day: 20m
factions: {{watch: {{hostile: [bandits]}}, bandits: {{}}, monks: {{fights: false}}}}
things:
  gate: {{kind: place, at: [16.5, 1.5]}}
minds:
  sleeper: {{options: [{{when: why.time, do: wander, with: {{radius: 5}}}}]}}
"""


def yard_in(folder):
    (path := folder / "yard.yaml").write_text(YARD)
    return path
