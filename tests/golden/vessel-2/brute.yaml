format: 2
extends: soldier.yaml
clips: brute.aseprite.json
needs:
  health: {start: 250, max: 250}
states:
  salute: null
  slash: {duration: 0.8s, interruptible: false, cancels: {dodge: 0.1s, slash2: 0.3s..0.5s}}
  combat:
    initial: guard
    rates: {stamina: -1}
    states: {guard: {}, taunt: {duration: 1s}}
layers:
  arms:
    initial: free
    states: {free: {}, wave: {duration: 1.5s, during: [idle, walk]}}
effects:
  poison: {duration: 6s, rates: {health: -4}, stacks: 3}
  slow: {duration: 3s, speed: 0.5}
  silence: {duration: 2s, blocks: [cast]}
