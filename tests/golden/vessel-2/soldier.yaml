format: 2
initial: idle
needs:
  health: {start: 100}
  stamina: {start: 100, rate: 2}
states:
  idle:
  walk: {speed: 1.4}
  salute: {duration: 1s}
  slash: {animation: slash, loops: 1, cues: {strike: frame 3}, grace: 0.2s}
  slash2: {duration: 0.6s, from: slash, sticky: true}
  dodge: {duration: 0.4s, requires: stamina >= health}
  cast: {duration: 1s, applies: slow}
  dead: {to: [], priority: 9}
reflexes:
  - {when: health == 0, to: dead}
