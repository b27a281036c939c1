# The quest. All four NPCs share it, and each player has their own place in it.
quest: ferryman
initialState: open
skills: []
states:
  open:
    npcs:
      Hild: &unconvinced
        hint: You have ruled that Tom drowned by accident. Only a confession would change your mind.
        skills: &talk [communicate]
        lines:
          - Tom Reed drowned by misadventure. If you think otherwise, bring me a confession.
          - I have heard rumours enough. I can't hang a rumour.
    transitions:
      witness_speaks: {to: witnessed, from: []}
  witnessed:
    npcs:
      Hild: *unconvinced
    transitions:
      killer_confesses: {to: confessed, from: []}
  confessed:
    npcs:
      Hild:
        hint: You can see that they have news. Ask them who is guilty.
        skills: *talk
        lines: You have the look of someone with news. Tell me plainly who killed Tom.
    transitions:
      player_accuses_odo:
        to: arrested
        with: Hild
        description: The player mentions Odo. Or the player mentions the miller.
  arrested:
    knows: Odo the miller has confessed to killing Tom, and is under arrest.
    npcs:
      Hild:
        hint: Thank them, and send them to Maud with the locket.
        skills: *talk
        lines: Then I was wrong, and I'll write that on the door myself. Odo is under arrest. Take the locket to Maud.
      Maud:
        hint: Ask whether they have found Tom's locket.
        lines: Odo. He carried the coffin. Did you ever find Tom's locket?
    transitions:
      player_returns_locket:
        to: closed
        with: Maud
        description: The player mentions a locket. Or the player gives something. Or the player has found something. Or the player says yes.
        takes: {locket: 1}
  closed:
    knows: Odo the miller killed Tom, and will be tried for it.
    npcs:
      Maud:
        hint: They have given you Tom's locket. Thank them, and say that you will work the ferry yourself.
        lines: That's my hair inside. He said that it kept him afloat. Come at dawn, and I'll take you over myself. There's no fare.
      Hild:
        skills: *talk
        lines: Ashby is in your debt. Don't expect to hear it twice.
