# The widow begins the story, and gives her savings to whoever will help.
initialState: grieving
skills: []
states:
  grieving:
    greets: true
    hint: You don't believe that Tom drowned by accident. Ask them to help you find out what happened.
    skills: &talk [communicate]
    lines:
      - There's no ferry, stranger. They pulled my Tom out of the river three days ago, and they call it an accident. Will you help me?
      - Thirty years on that water, and he swam like an otter. Please. Say that you'll help me.
    transitions:
      player_offers_help:
        to: hopeful
        description: The player offers to help. Or the player agrees. Or the player says yes. Or the player will find out.
        gives: {coin: 40}
      hears_the_news: &news {to: mourning, when: quest.ferryman.arrested}
  hopeful:
    hint: They are helping you, and you have given them your 40 coins.
    knows:
      - Bram had the watch that night. He can be bought, but he is also lonely.
      - Tom always wore your silver locket, and it wasn't on his body.
    skills: *talk
    lines:
      - Take these forty coins. It's all we saved. Bram had the watch that night, and he answers to money or to kindness.
      - Tom always wore my silver locket. It wasn't on him when they found him.
    transitions:
      hears_the_news: *news
  mourning:  # The quest has her lines from here on.
    skills: *talk
