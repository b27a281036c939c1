# A beast that hunts when it is hungry and well, and otherwise keeps its distance.
options:
  - priority: 50
    for: happenings
    pick: first
    when: noticed.hit and me.skill != "flee" and happening.kind == "hit" and happening.to_me
    do: flee
    with: {durationSec: 8s}

  - priority: 50
    for: beings
    pick: first
    when: >
      me.has_enemies and not noticed.hit and (noticed.sighted or not me.skill)
      and me.skill not in ["attack", "flee"] and target.hostile and not target.dead
    options:
      - {when: me.fights and not share(health) <= 0.3, do: attack}
      - {when: not me.fights or share(health) <= 0.3, do: flee, with: {durationSec: 8s}}

  - priority: 30
    when: me.skill and (not why.time or me.skill in ["attack", "flee"])
    do: nothing

  - {priority: 15, when: me.has_schedule and not share(hunger) > 0.7, do: schedule}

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
