# A beast that hunts when it is hungry and well, and otherwise keeps its distance.
options:
  - priority: 50
    for: happenings
    pick: first
    when: noticed.hit and me.skill != "flee" and happening.kind == "hit" and happening.to_me
    do: flee
    with: {durationSec: 8s}

  - {priority: 30, when: me.skill, do: nothing}

  # The nearest prey.
  - for: beings
    pick: first
    when: not target.menace and not target.dead
    options:
      - when: &hungry share(hunger) > 0.7 and not share(health) <= 0.5
        do: attack
      - when: not (share(hunger) > 0.7 and not share(health) <= 0.5)
        do: flee
        with: {durationSec: 8s}

  # With no prey in sight, it looks for some, or else heads for home if it has strayed.
  - when: not any(beings, not target.menace and not target.dead)
    options:
      - {for: things, pick: random, when: *hungry, do: approach, with: {distance: 5}}
      - when: >
          me.home_distance > 40 and not any(things, target.distance <= 40)
          and not (share(hunger) > 0.7 and not share(health) <= 0.5 and any(things))
        do: moveTo
        with: {target: me.home}

  - {do: wander, with: {radius: 8, durationSec: 15s}, score: 0.2}
  - {do: rest, with: {durationSec: 30s}, score: 0.2}
