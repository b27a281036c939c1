# A gate guard who can be bribed, but not threatened.
initialState: idle
states:
  idle:
    transitions:
      player_is_threat: attack
      player_is_bribing: negotiate
  negotiate:
    transitions:
      bribe_accepted: idle
      bribe_rejected: attack
  attack:
    transitions:
      player_fled: idle
