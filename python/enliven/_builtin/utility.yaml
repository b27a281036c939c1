# Looks after hunger, thirst, fatigue and health, keeps company and runs from danger.
# Given a schedule, enemies or coins, it keeps to the first, fights the second and buys food.
#
# The highest priority that offers anything wins, and within it the higher scores are likelier.
# A score is about 1 for something urgent. The free choice has priority 0.
options:
  - {when: me.menace, include: predator}

  # Enemies. It lets one go that has outrun it.
  - priority: 55
    for: beings
    pick: first
    when: >
      me.has_enemies
      and (noticed.sighted or noticed.hit or why.need or why.time or why.idle
      or not (me.skill or me.talking))
      and target.hostile and not target.dead
    options:
      - when: me.fights and uses.attack and me.can.attack and not share(health) <= 0.3
        options:
          - {when: me.skill == "attack", do: nothing}
          - when: >
              me.skill != "attack" and not (me.last_skill == "attack" and target.distance > 3
              and target.skill in ["runAway", "flee"])
            do: attack
      - when: not (me.fights and uses.attack and me.can.attack and not share(health) <= 0.3)
        options:
          - {when: 'me.skill in ["runAway", "flee"]', do: nothing}
          - {when: 'me.skill not in ["runAway", "flee"]', do: runAway}

  # The first to see a theft cries out, and so does the owner.
  - priority: 45
    for: happenings
    pick: first
    when: >
      noticed.theft and not me.menace and happening.kind == "theft"
      and (happening.to_me or not any(happenings, happening.text == "Stop, thief!"))
    do: communicate
    with: {content: "Stop, thief!", volume: shout}

  # A change of schedule waits for a meal or a fight to end, and for nothing else.
  - priority: 30
    when: >
      why.time and not me.menace and me.skill in
      ["eat", "drink", "buy", "runAway", "flee", "evade", "defend", "attack"]
    do: nothing

  - when: not me.menace
    options:
      # Danger. A busy being looks around only when it is startled.
      - priority: 50
        for: beings
        pick: first
        when: >
          (noticed.menace or noticed.hit or not (me.skill or me.talking))
          and not target.hostile
          and (target.menace and not target.dead and target.distance < 14 or target.attacker)
        options:
          - when: me.skill in ["runAway", "flee", "evade", "defend", "attack"]
            do: nothing
          - when: me.skill not in ["runAway", "flee", "evade", "defend", "attack"]
            options:
              - do: runAway
              - {do: flee, with: {durationSec: 6s}, score: 0.7}
              - when: target.distance < 6
                options:
                  - {do: evade, score: 0.7}
                  - {do: defend, with: {durationSec: 2s}, score: 0.7}
                  - {when: not share(health) <= 0.7, do: attack, score: 0.7}
              - when: not any(happenings, happening.text == "Look out! Run!") and random() < 0.5
                options:
                  - for: beings
                    pick: first
                    when: target.available and target.distance < 8
                    do: communicate
                    with: {content: Look out! Run!}
                    extra: true

      # Conversation.
      - priority: 40
        when: me.talking and not me.urgent and uses.communicate
        options:
          - {when: not me.has_turn and noticed.engaged, do: engage, with: {targetId: partner}}
          - when: me.has_turn and me.line
            do: communicate
            with: {targetId: partner, content: "{me.line}"}
          - {when: me.has_turn and not me.line, do: wander, with: {radius: 6, durationSec: 6s}}
      - {priority: 30, when: me.talking and not me.urgent and uses.communicate, do: nothing}

      # It finishes what it is doing, unless a need has become urgent.
      - priority: 30
        when: >
          me.skill and not why.idle and not why.time
          and (not why.need or me.skill in ["eat", "drink", "harvest", "use", "buy"])
        do: nothing

      - priority: 20
        for: happenings
        pick: first
        when: noticed.greeted and happening.kind == "greeted" and random() < 0.4
        do: greet

      # It holds a pose for a while.
      - priority: 10
        when: >
          me.last_skill in ["pose", "mimic"] and why.skill_ended
          and not (why.set or why.noticed or why.reflex or why.need or why.refused or why.idle)
        do: nothing

      # Needs. What is 150 m away is worth half as much.
      - &eat
        for: [inventory, things]
        when: share(hunger) > 0.3 and target.edible and not target.owned
        do: eat
        score: 2.2 * share(hunger) * share(hunger) / (1 + target.distance / 150)
      - &buy
        when: share(hunger) > 0.3 and me.coins > 0 and not any(inventory, target.edible)
        options:
          - for: things
            when: target.edible and target.price <= me.coins and target.for_sale
            do: buy
            score: &appetite 2 * share(hunger) * share(hunger) / (1 + target.distance / 150)
          - for: beings
            when: target.food_for_sale
            do: buy
            with: {itemId: target.food_for_sale}
            score: *appetite
      - &drink
        for: [inventory, things]
        when: share(thirst) > 0.3 and target.drinkable and not target.owned
        do: drink
        score: 2.2 * share(thirst) * share(thirst) / (1 + target.distance / 150)
      - &harvest
        for: [inventory, things]
        when: >
          count(inventory, target.edible) < 2 and target.harvestable and not target.owned
          and not any(inventory, target.edible and target.count > 1)
        do: harvest
        score: >
          (0.15 if any(inventory, target.edible)
          else 0.15 + default(1.8 * share(hunger) * share(hunger), 0))
          / (1 + target.distance / 150)
      - &use
        for: [inventory, things]
        when: target.usable and target.distance < 40
        do: use
        score: (0.1 + 2 * default(1 - share(health), 0)) / (1 + target.distance / 150)
      - for: things
        when: me.load < 3 and target.portable and not target.owner
        do: pickUp
        score: (0.25 if target.edible else 0.07) / (1 + target.distance / 150)
      - when: not me.has_schedule and share(fatigue) > 0.55
        do: rest
        with: {durationSec: round(650 * share(fatigue))}
        score: 2 * share(fatigue) * share(fatigue)
      - do: rest
        with: {durationSec: 20 + floor(60 * random()), preferredMode: sit}
        score: 0.15 + 0.3 * default(share(fatigue), 0)

      # Leisure.
      - do: wander
        with: {radius: 4 if me.has_schedule else 8, durationSec: 10 + floor(20 * random())}
        score: 0.25
      - do: express
        with:
          type: >
            {pick("happy", "laugh", "sad", "cry", "angry") if me.urgent
            else pick("happy", "laugh")}
        score: 0.08
      - {do: pose, with: {type: stand}, score: 0.06}
      - {do: reflect, score: 0.06}
      - {do: recall, with: {key: '{pick("best spot", "attacked")}'}, score: 0.05}
      - when: not me.has_plan or random() < 0.1
        do: plan
        with: {goal: "Stay fed, stay watered, and keep good company."}
        score: 0.08
      - for: inventory
        when: >
          not target.edible and not target.drinkable
          and not target.owner and target.price == none and target.kind != "coin"
        do: drop
        score: 0.12

      # Wandering and fleeing would otherwise take it ever further from food and water.
      - when: >
          not me.has_schedule and me.home_distance > 40 and not any(things, target.distance <= 40)
        do: moveTo
        with: {target: me.home}

      # Places.
      - for: things
        pick: random
        when: not me.has_schedule
        options:
          - when: >
              target.distance > 5 and target.distance < 40
              and not (target.edible or target.drinkable or target.usable
              or target.harvestable or target.portable)
            do: moveTo
            score: 0.3
      - for: things
        pick: first
        options:
          - when: target.distance < 5
            options:
              - {do: inspect, score: 0.06}
              - {do: remember, with: {key: best spot, value: target.name}, score: 0.05}

      # Company.
      - for: beings
        pick: near
        when: >
          target.available and target.state != "run"
          and (not me.has_schedule or target.distance < 6)
        options:
          - {do: engage, score: 0.275 / (1 + target.distance / 30)}
          - {do: approach, with: {distance: 3}, score: 0.08}
          - when: target.distance < 10
            options:
              - do: greet
                with: {style: '{"friendly" if random() < 0.8 else "excited"}'}
                score: 0.15
              - {do: gesture, with: {type: '{pick("nod", "bow", "wave")}'}, score: 0.07}
          - when: not me.has_schedule and target.state == "walk"
            do: follow
            with: {distance: 3}
            score: 0.1
          - when: >
              target.state in
              ["happy", "laugh", "sad", "cry", "angry", "nod", "bow", "wave", "sit"]
            do: mimic
            score: 0.1

  # A schedule gives way to an urgent need that the being can do something about.
  - priority: 15
    when: me.has_schedule and not me.menace
    options:
      - when: me.urgent
        options:
          - {when: share(hunger) > 0.5, options: [*eat, *buy, *harvest]}
          - {when: share(thirst) > 0.5, options: [*drink]}
          - {when: share(health) < 0.5, options: [*use]}
          - when: share(fatigue) > 0.75 and me.skill != "rest"
            do: rest
            with: {durationSec: 2m}
            score: 2 * share(fatigue) * share(fatigue)
      # To go straight back would take it to the enemy that it has just run from.
      - when: >
          me.has_enemies and me.last_skill == "runAway" and why.skill_ended and not why.time
        do: rest
        with: {durationSec: 30s, preferredMode: sit}
      - priority: 14
        options:
          - {when: me.skill and why.need and not why.time, do: nothing}
          - {when: not (me.skill and why.need and not why.time), do: schedule}

# It opens with the first conversation whose condition holds, or else with any that has none.
conversations:
  - when: share(health) < 0.9
    lines:
      - That beast got its teeth into me.
      - You should warm yourself at the fire.
      - I will. Keep your eyes open.
      - Always.
  - when: share(hunger) > 0.45 and random() < 0.5
    lines: [I could eat a whole bush., Leave a few berries for the rest of us., No promises.]
  - when: share(thirst) > 0.45 and random() < 0.5
    lines: [My throat is dry as dust., The well is cold and sweet today., Then I'll try it.]
  - when: share(fatigue) > 0.45 and random() < 0.5
    lines: [I can hardly keep my eyes open., "Go and lie down, then.", Wake me if there's news.]
  - ["Fine day for it.", "For what?", "For anything but work.", "Then don't let me keep you."]
  - ["Heard any howling lately?", "Too much of it.", "Don't stray far, then.", "Nor you."]
  - ["How are the berries this year?", "Small, but they grow back quickly.", "That's something."]
  - ["Any news?", "None that's fit to tell.", "That's the best kind.", "Ask me tomorrow."]
  - ["I dreamt that I could fly.", "Where did you go?", "Only as far as the well.", "What a waste."]
  - ["Have you seen my good rock?", "They all look alike to me.", "You have no eye for rocks."]

# Its answer to a line that it doesn't know.
to_strangers: Is that so? Well, good day to you.
