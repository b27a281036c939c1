# A humanoid whose gestures and feelings are layers, so it can wave as it walks, or talk in anger.
extends: humanoid
name: person
states:
  # Tag a state of your own as awake to allow feelings and nods in it, and as hands_free for waves.
  idle: &hands_free {tags: [awake, hands_free]}
  stand: *hands_free
  talk: *hands_free
  walk: *hands_free
  run: *hands_free
  sit: *hands_free
  jump: &awake {tags: [awake]}
  land: *awake
  eat: *awake
  drink: *awake
  pickUp: *awake
  drop: *awake
  use: *awake
  harvest: *awake
  attack: *awake
  defend: *awake
  evade: *awake
  hit: {tags: [awake, harm]}
  wave: null
  nod: null
  bow: null
  happy: null
  sad: null
  angry: null
  laugh: null
  cry: null
layers:
  gesture:
    initial: still
    states:
      still: {}
      wave: {duration: 1.5s, restart: true, during: [hands_free]}
      nod: {duration: 1.5s, restart: true, during: [awake]}
      bow: {duration: 1.5s, restart: true, during: [idle, stand, talk]}
  feeling:
    initial: calm
    states:
      calm: {}
      happy: &feeling {during: [awake]}
      sad: *feeling
      angry: *feeling
      laugh: *feeling
      cry: *feeling
