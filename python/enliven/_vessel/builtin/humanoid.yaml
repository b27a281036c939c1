# A person who moves, rests, eats, drinks, fights and can die.
name: humanoid
initial: idle
needs:
  fatigue: {start: 10..40, rate: 0.02}
  hunger: {start: 10..40, rate: 0.03}
  thirst: {start: 10..40, rate: 0.04}
  health: {start: 100}
flags: {safe: true, grounded: true}
states:
  idle: {}
  walk: {speed: 1.4, rates: {fatigue: 0.03}}
  run: {speed: 4, rates: {fatigue: 0.2, thirst: 0.1}}
  jump: {duration: 0.6s, interruptible: false, holds: {grounded: false}, to: [land, harm]}
  land: {bridge: true, duration: 0.2s, interruptible: false, from: [jump]}
  sit: {requires: grounded, rates: {fatigue: -0.03}}
  sleep: {requires: grounded and safe, rates: {fatigue: -0.12, health: 0.02}, wakes_at: 0.7}
  eat: {duration: 4s, rates: {hunger: -10}}
  drink: {duration: 2s, rates: {thirst: -25}}
  attack: {duration: 1s, interruptible: 0.6s, queue: 0.25s, restart: true, cues: {strike: 0.4s}}
  hit: {duration: 0.3s, interruptible: false, priority: 1, armor: 0, restart: true, tags: [harm]}
  dead: {priority: 9, to: [], rates: {fatigue: 0, hunger: 0, thirst: 0}, tags: [harm]}
reflexes:
  - {when: health <= 0, to: dead}
  - {when: fatigue <= 0 or not safe, in: [sleep], to: idle}
  - {when: fatigue >= 95..100, to: sleep}
