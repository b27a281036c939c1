initial: idle
needs:
  health: {start: 250, max: 250}
  gold: {min: -1000000000, max: 1000000000}
states:
  idle: {}
  walk: {speed: 2, tags: moving}
  slash: {duration: 0.8s, interruptible: false, cancels: {slash2: 0.3s..0.5s}, grace: 0.2s}
  slash2: {duration: 2s, from: slash, sticky: true, applies: slow, requires: health != 0}
layers:
  arms:
    initial: free
    states:
      free: {}
      draw: {duration: 0.5s, interruptible: false}
      wave: {duration: 1.5s, during: [idle, moving, slash], rates: {gold: 1}}
  face:
    initial: calm
    states: {calm: {}, wince: {}}
    reflexes: [{when: poison and gold < health and not gold == 0, to: wince}]
effects:
  poison: {duration: 6s, rates: {health: -4}, stacks: 3}
  slow: {duration: 3s, speed: 0.5}
  rooted: {blocks: moving}
aliases: {attack: slash}
