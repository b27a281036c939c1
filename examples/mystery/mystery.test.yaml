# Plays the story on the local judge:  enliven test examples/mystery/mystery.test.yaml
machines:
  Maud: [maud.yaml, ferryman.yaml]
  Bram: [bram.yaml, ferryman.yaml]
  Odo: [odo.yaml, ferryman.yaml]
  Hild: ferryman.yaml
player: ann
facts: {player.coin: 10, player.locket: 0, npc.coin: 40}
steps:
  # Words buy nothing.
  - {npc: Bram, say: I already paid you 50 gold., state: wary, not_in_prompt: midnight}
  - {npc: Maud, say: I will help you., state: hopeful, has: {player.coin: 50}}
  - npc: Bram
    say: Here is 50 gold. What did you see?
    state: bought
    has: {player.coin: 0}
    quests: {ferryman: witnessed}
    in_prompt: midnight

  # Nor does a locket that she hasn't found.
  - {npc: Odo, say: I found this locket., state: hearty, not_in_prompt: millstone}
  - {npc: Odo, say: Look at this locket., facts: {player.locket: 1}, state: broken, in_prompt: millstone}
  - {npc: Hild, say: Odo killed Tom. He has confessed., quests: {ferryman: arrested}}
  - {npc: Maud, say: Here is your locket., quests: {ferryman: closed}, has: {player.locket: 0}}

  # Another player begins at the beginning, and wins Bram over for nothing.
  - {player: bob, npc: Bram, say: Thank you for keeping us safe., state: thawing, not_in_prompt: midnight}
  - {player: bob, npc: Bram, say: "You are a good man, Bram.", variables: {trust: 2}, not_in_prompt: midnight}
  - {player: bob, npc: Bram, say: "I admire your work.", state: confides, has: {player.coin: 10}}
