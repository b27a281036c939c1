# How a tavern keeper stands towards one player.
initialState: welcoming
states:
  welcoming:
    transitions:
      player_is_rude: offended
      player_orders_ale: serving
    lines: ["Evening, $player. What will it be?"]
  serving:
    do: {skill: serve, targetId: $player}
    repeat: false
    transitions:
      player_is_rude: offended
      player_was_served: welcoming
    lines: ["Coming up."]
  offended:
    transitions:
      player_apologises: welcoming
    skills: [communicate, gesture]
    lines: ["Not until you apologise."]
    hint: Serve them nothing until they apologise.
