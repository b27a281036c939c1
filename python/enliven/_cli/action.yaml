# The vessel of the `action` workload: the crowd, with every rule that an action game adds.
extends: crowd
name: action
needs:
  health: {start: 20000, max: 20000, rate: 10, urgent: {below: 5000}}
states:
  walk: {speed: 1.4}
  run: {speed: 4}
  attack: null
  greet: null
  melee:
    initial: slash
    next: idle
    duration: 0.8s
    interruptible: false
    adds: {stamina: -10}
    cues: {strike: 0.4s}
    states:
      slash: {requires: stamina >= 10, grace: 0.3s, cancels: {dodge: 0.1s, thrust: 0.3s..0.5s}}
      thrust: {from: [slash], cancels: {dodge: 0.1s}}
  dodge: {duration: 0.4s, interruptible: false, cooldown: 1.5s, requires: stamina > fatigue}
  hit: {adds: {health: -500}, applies: [poison]}
  land: {applies: [slow]}
layers:
  arms:
    initial: free
    states:
      free: {}
      greet: {duration: 1.5s, cooldown: 20s, during: [idle, walk, sit]}
      aim: {rates: {stamina: -1}, during: [idle, walk], requires: not slow}
  face:
    initial: calm
    states:
      calm: {}
      shout: {duration: 1s, applies: [hoarse]}
effects:
  poison: {duration: 6s, rates: {health: -40}, stacks: 3}
  slow: {duration: 3s, speed: 0.5, blocks: [run]}
  hoarse: {duration: 2s, blocks: [shout]}
