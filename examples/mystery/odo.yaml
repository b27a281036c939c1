# The miller has the second secret. Until he breaks, not even his own model knows that he did it.
initialState: hearty
skills: []
states:
  hearty:
    hint: You say that Tom's death was a sad accident, and that you were in bed all that night.
    never_says: [I killed, I pushed]
    skills: &talk [communicate]
    lines:
      - Poor Tom! A sad accident. I was in bed by ten, myself.
      - People will say anything. Have you a witness? Have you found anything? Name it, then.
      - If you aren't buying flour, friend, I have work to do.
    transitions:
      player_shows_locket:
        to: broken
        description: The player mentions a locket. Or the player shows something. Or the player has found something.
        requires: player.locket >= 1 and quest.ferryman.witnessed
        fires: killer_confesses
  broken:
    hint: They have Tom's locket, and a witness. Confess.
    knows:
      - Tom found the false weights in your mill, and meant to tell the reeve.
      - You pushed him, and his head struck the millstone. You put him in the river.
    skills: *talk
    lines:
      - Put it away. He found my false weights, and meant to tell the reeve. I only pushed him, but the millstone was behind him. So I gave him to the river.
      - Go and tell Hild. I'm tired of hearing the water.
    transitions:
      is_arrested: {to: held, when: quest.ferryman.arrested}
  held:
    hint: You have been arrested, and wait for the judge. You have nothing more to say.
    skills: *talk
    lines: I slept last night. Isn't that strange?
