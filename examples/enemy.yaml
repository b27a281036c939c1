# A brawler for an action game. The rules of its combo are all here, so no AI can cheat them.
initial: idle
needs:
  health: {start: 100}
states:
  idle: {}
  # Each swing is locked, but opens at 0.4 s for the next one, and takes input up to 0.3 s early.
  jab:
    from: idle
    duration: 0.6s
    interruptible: false
    cancels: {hook: 0.4s}
    queue: 0.3s
    cues: {hit: 0.2s}
    cooldown: 4s
  hook:
    from: jab
    duration: 0.6s
    interruptible: false
    cancels: {slam: 0.4s}
    queue: 0.3s
    cues: {hit: 0.2s}
  # Its armor equals stagger's priority, so only death cuts the finisher short.
  slam:
    {from: hook, duration: 1s, interruptible: false, queue: false, armor: 1, cues: {hit: 0.6s}}
  stagger:
    {duration: 0.5s, interruptible: false, queue: false, priority: 1}
  dead:
    {priority: 9, to: []}
reflexes:
  - {when: health <= 0, to: dead}
