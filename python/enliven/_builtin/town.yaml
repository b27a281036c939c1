# A walled town of 22 people, and three bandits in the wood outside its gate.
day: 24m # So an hour of the town's clock takes a minute.
rules: {sight: 12, landmark_sight: 0, blow: 10}

map:
  rows: |
    ############################################################
    #..............................................####....#####
    #.#######..#######..#######..################..###.......###
    #.#.....#..#.....#..#.....#..#..........#...#..##.........##
    #.#.....#..#.....#..#.....#..#..........#...#..#..........##
    #.#.....#..#.....#..#.....#..#..........D...#..##.........##
    #.#.....#..#.....#..#.....#..#..........#...#..###.......###
    #.###D###..###D###..###D###..#..........#####..#####...#####
    #............................#..............#..#.###...#####
    #............................#..............#..#..#...######
    #.#######..###########.......#..............#..#.....###.###
    #.#.....#..#...#.....#.......#####D##########..#..#...#...##
    #.#.....#..#...D.....#.........................#.###.......#
    #.#.....#..#...#.....#.........................#..#.....#..#
    #.#.....#..#...#.....#.........................#.......###.#
    #.###D###..#######D###........................###.......#..#
    #.............................................###..........#
    #..........................................................#
    #.........................................................##
    #......................................................#.###
    #.............................................###.....###.##
    #.###D###..###...###..........................###..#...#...#
    #.#.....#..#.......#................###D#####..#..###......#
    #.#.....#..#.......#................#.......#..#...#.....#.#
    #.#.....#..#.......#................#.......#..#........####
    #.#.....#..#.......#................#.......#..#.#.......###
    #.#######..#########................#.......#..####.......##
    #...................................#########..#.#.........#
    #.#######..................###D###.............#...........#
    #.#.....#..................#.....#.............#...........#
    #.#.....D..................#.....#......#####..#..#.......##
    #.#.....#..................#.....#......D...#..#.###.....###
    #.#.....#..................#.....#......#...#..#####..#..###
    #.#######..................#######......#####..#############
    #..............................................#############
    ############################################################

factions:
  townsfolk: {hostile: [bandits], fights: false}
  watch: {hostile: [bandits]}
  bandits: {}
  thieves: {}

kinds:
  loaf: {portable: true, price: 2, eat: {hunger: -20}}
  apple: {portable: true, price: 1, eat: {hunger: -12}}
  ale: {portable: true, price: 1, drink: {thirst: -20}}
  oven: {yields: loaf, stock: 20, regrows: 20s}
  stall: {yields: apple, stock: 20, regrows: 20s}
  barrel: {yields: ale, stock: 20, regrows: 20s}
  # Nobody need look out for these from afar, since their schedules take them there.
  place: {}
  bed: {}
  well: {drink: {thirst: -60}}
  berry_bush: {yields: berries, stock: 6, regrows: 1m}

things:
  market: {kind: place, at: [28.5, 17.5]}
  bakery: {kind: place, at: [18.5, 12.5]}
  tavern: {kind: place, at: [34.5, 6.5]}
  forge: {kind: place, at: [15.5, 24.5]}
  mill: {kind: place, at: [30.5, 31.5]}
  field: {kind: place, at: [17.5, 31.5]}
  gate: {kind: place, at: [45.5, 18.5]}
  west-lane: {kind: place, at: [9.5, 18.5]}
  camp: {kind: place, at: [53.5, 4.5]}
  well: {kind: well, at: [29.5, 20.5]}
  oven: {kind: oven, at: [20.5, 11.5], owner: Hesta}
  apple-stall: {kind: stall, at: [25.5, 15.5], owner: Sela}
  barrel: {kind: barrel, at: [38.5, 3.5], owner: Odo}
  spring: {kind: well, at: [56.5, 3.5]}
  brambles: {kind: berry_bush, at: [50.5, 4.5]}
  bed-1: {kind: bed, at: [12.5, 11.5]}
  bed-2: {kind: bed, at: [21.5, 3.5]}
  bed-3: {kind: bed, at: [43.5, 3.5]}
  bed-4: {kind: bed, at: [3.5, 29.5]}
  bed-5: {kind: bed, at: [3.5, 32.5]}
  bed-6: {kind: bed, at: [6.5, 32.5]}
  bed-7: {kind: bed, at: [3.5, 25.5]}
  bed-8: {kind: bed, at: [7.5, 25.5]}
  bed-9: {kind: bed, at: [3.5, 11.5]}
  bed-10: {kind: bed, at: [7.5, 11.5]}
  bed-11: {kind: bed, at: [3.5, 3.5]}
  bed-12: {kind: bed, at: [5.5, 3.5]}
  bed-13: {kind: bed, at: [7.5, 3.5]}
  bed-14: {kind: bed, at: [12.5, 3.5]}
  bed-15: {kind: bed, at: [14.5, 3.5]}
  bed-16: {kind: bed, at: [16.5, 3.5]}
  bed-17: {kind: bed, at: [23.5, 3.5]}
  bed-18: {kind: bed, at: [25.5, 3.5]}
  bed-19: {kind: bed, at: [37.5, 26.5]}
  bed-20: {kind: bed, at: [40.5, 26.5]}
  bed-21: {kind: bed, at: [43.5, 26.5]}
  bed-22: {kind: bed, at: [43.5, 32.5]}

# A schedule fills in durationSec, with the time until its next entry.
skills:
  open:
    description: Stand at your shop, where people can buy from you.
    arguments: {targetId: thing, durationSec: seconds}
    steps:
      - go: target
      - hold: {role: stand, seconds: durationSec}
  work:
    description: Do a spell of work at a place.
    arguments: {targetId: thing}
    steps:
      - go: {to: target, within: 3}
      - do: use
      - wait: 15 + 15 * random()
  goToBed:
    description: Go home, and sleep.
    arguments: {durationSec: seconds}
    steps:
      - go: me.home
      - hold: {role: sleep, seconds: durationSec}
  raid:
    description: Run to a place, and loiter there.
    arguments: {targetId: thing}
    steps:
      - go: {to: target, within: 3, role: run}
      - do: {role: stand, seconds: 10s}
  chase:
    description: Run after a being for a while.
    arguments: {targetId: being}
    steps:
      - chase: {to: target, seconds: 6s}
  fight:
    description: Strike a being, unless it gets away or is beaten.
    arguments: {targetId: being}
    steps:
      - chase: {to: target, seconds: 4s}
      - do: {role: attack, until: strike}
      - {strike: target, if: target.health >= 50}
      - finish
  runHome:
    description: Run home, and wait until it is safe.
    steps:
      - go: {to: me.home, role: run}
      - wait: 40s
  retreat:
    description: Run home, and rest until you are well.
    steps:
      - go: {to: me.home, role: run}
      - do: {role: sit, seconds: 90s}
      - change: {needs: {health: 100}}

minds:
  townsperson:
    extends: utility
    weights: {attack: 0, plan: 0, recall: 0, reflect: 0, remember: 0}
    options:
      # Danger. Bandits give up sooner than the watch does.
      - priority: 80
        when: me.skill in ["retreat", "runHome"]
        do: nothing
      - priority: 70
        when: health < 50 or health < 85 and me.faction == "bandits"
        do: retreat
      - priority: 65
        options:
          - {when: 'noticed.sighted and not me.fights and any(beings, target.hostile)', do: runHome}
          - for: happenings
            when: noticed.heard and happening.to_me and happening.text == "Stop, thief!"
            do: runHome

      # The watch and the bandits fight each other. They leave the beaten and the unarmed alone.
      - priority: 60
        when: me.fights and me.has_enemies and any(beings, target.hostile)
        options:
          - for: beings
            pick: first
            when: >
              me.skill != "fight" and target.hostile and target.fights and target.skill != "retreat"
            do: fight
          - {priority: 58, when: me.skill and not why.time, do: nothing}
          - {priority: 56, do: schedule}
          - {priority: 56, do: wander, with: {radius: 4, durationSec: 5s}, score: 0.01}

      # At a theft, others cry out. The watch gives chase, and a bandit says nothing.
      - priority: 46
        for: happenings
        pick: first
        when: noticed.theft and happening.kind == "theft"
        options:
          - {when: me.faction == "watch", do: chase}
          - {when: me.faction == "bandits", do: nothing}

      # Errands, for whoever isn't busy.
      - priority: 25
        when: not me.skill and me.hour > 4 and me.hour < 22
        options:
          - {for: inventory, when: hunger > 25 and target.edible, do: eat}
          - {for: [inventory, things], when: thirst > 25 and target.drinkable, do: drink}
          - for: things
            when: >
              me.faction in ["thieves", "bandits"] and not any(inventory, target.edible)
              and target.harvestable and target.kind != "barrel" and target.distance < 6
            do: harvest
          - for: beings
            when: >
              me.coins > 0 and not any(inventory, target.edible)
              and target.skill == "open" and target.food_for_sale
            do: buy
            with: {itemId: target.food_for_sale}
          - for: beings
            when: >
              me.hour > 18 and me.coins > 0 and thirst > 15 and not any(inventory, target.drinkable)
              and target.skill == "open"
            do: buy
            with: {itemId: ale}
    conversations:
      - when: me.hour > 18 and random() < 0.4
        lines: [Bandits again today., The watch should shut that gate., What gate? It's a hole.]
      - when: me.hour > 18
        lines: [Whose round is it?, Yours., It was mine yesterday., Then you have had the practice.]
      - when: me.hour < 9
        lines: [Is that fresh bread I smell?, Hesta has been up for hours., Better her than me.]
      - when: random() < 0.3
        lines: [Have you seen Rook about?, "No, and I still have my purse.", Count what's in it.]
      - when: random() < 0.5
        lines: [Will it rain before harvest?, My knee says so., Your knee said so last year.]
      - when: true
        lines: [Two coins for a loaf!, It was two last year., And I complained then.]

  shopkeeper:
    extends: townsperson
    options:
      - priority: 35
        when: me.skill in [none, "open"] and not me.talking
        options:
          - for: things # It restocks.
            when: >
              not any(inventory, target.count >= 8 and target.price) and target.owner == me.name
              and target.harvestable
            do: harvest
          - for: beings # It pays those who work, so that the same coins go round for ever.
            pick: first
            when: >
              me.coins >= 20 and target.coins < 4 and target.faction in ["townsfolk", "watch"]
              and target.distance < 4 and not target.asleep
            do: give
            with: {itemId: coin, count: 8}

# Each starts at its own bed, which makes that its home.
beings:
  Tomas: &farmer
    <<: &person
      vessel: person
      mind: townsperson
      faction: townsfolk
      needs: {fatigue: 0..10, hunger: 15..35, thirst: 10..30}
      carries: {coin: 8}
    at: [3.5, 29.5]
    schedule:
      - {at: "06:00", go: bakery}
      - {at: "07:30", do: {work: {targetId: field}}}
      - {at: "12:00", go: market}
      - {at: "13:30", do: {work: {targetId: field}}}
      - {at: "18:30", go: tavern}
      - {at: "22:00", do: goToBed}
  Mira: {<<: *farmer, at: [3.5, 32.5]}
  Pip: {<<: *farmer, at: [6.5, 32.5]}
  Finn: {<<: *farmer, at: [3.5, 11.5]}
  Nell: {<<: *farmer, at: [7.5, 11.5]}
  Col: {<<: *farmer, at: [5.5, 3.5]}

  Ida: &smith
    <<: *person
    at: [3.5, 25.5]
    schedule:
      - {at: "06:00"}
      - {at: "07:00", go: bakery}
      - {at: "08:30", do: {work: {targetId: forge}}}
      - {at: "13:00", go: market}
      - {at: "14:30", do: {work: {targetId: forge}}}
      - {at: "19:00", go: tavern}
      - {at: "22:00", do: goToBed}
  Jory: {<<: *smith, at: [7.5, 25.5]}
  Hugh: {<<: *smith, at: [12.5, 3.5]}

  Osric: &miller
    <<: *person
    at: [23.5, 3.5]
    schedule:
      - {at: "06:00"}
      - {at: "07:00", go: bakery}
      - {at: "08:30", do: {work: {targetId: mill}}}
      - {at: "13:00", go: market}
      - {at: "14:30", do: {work: {targetId: mill}}}
      - {at: "19:00", go: tavern}
      - {at: "22:00", do: goToBed}
  Tilly: {<<: *miller, at: [25.5, 3.5]}

  Agnes: &gossip
    <<: *person
    at: [3.5, 3.5]
    schedule:
      - {at: "06:00"}
      - {at: "08:00", go: bakery}
      - {at: "09:30", go: market}
      - {at: "18:30", go: tavern}
      - {at: "21:00", do: goToBed}
  Edda: {<<: *gossip, at: [7.5, 3.5]}
  Lark: {<<: *gossip, at: [14.5, 3.5]}
  Maud: {<<: *gossip, at: [16.5, 3.5]}

  Hesta:
    <<: *person
    at: [12.5, 11.5]
    mind: shopkeeper
    carries: {coin: 15, loaf: 12}
    schedule:
      - {at: "04:30", do: {work: {targetId: oven}}}
      - {at: "06:00", do: {open: {targetId: bakery}}}
      - {at: "13:00", go: market}
      - {at: "18:30", go: tavern}
      - {at: "21:00", do: goToBed}
  Sela:
    <<: *person
    at: [21.5, 3.5]
    mind: shopkeeper
    carries: {coin: 15, apple: 12}
    schedule:
      - {at: "06:00", go: well}
      - {at: "08:00", do: {open: {targetId: apple-stall}}}
      - {at: "17:30", go: tavern}
      - {at: "22:00", do: goToBed}
  Odo:
    <<: *person
    at: [43.5, 3.5]
    mind: shopkeeper
    carries: {coin: 15, ale: 12}
    schedule:
      - {at: "06:00"}
      - {at: "08:00", go: bakery}
      - {at: "09:30", go: market}
      - {at: "14:30", go: tavern}
      - {at: "17:30", do: {open: {targetId: tavern}}}
      - {at: "23:00", do: goToBed}

  Bram: &guard
    <<: *person
    at: [37.5, 26.5]
    faction: watch
    schedule:
      - {at: "06:00", go: bakery}
      - {at: "07:30", patrol: [gate, market, west-lane, mill]}
      - {at: "20:00", go: tavern}
      - {at: "22:00", do: goToBed}
  Wren: {<<: *guard, at: [40.5, 26.5]}
  Aldo:
    <<: *guard
    at: [43.5, 26.5]
    schedule:
      - {at: "06:00", go: bakery}
      - {at: "07:30", patrol: [market, gate]}
      - {at: "20:00", go: tavern}
      - {at: "22:00", do: goToBed}

  Rook:
    <<: *person
    at: [43.5, 32.5]
    faction: thieves
    carries: []
    schedule:
      - {at: "06:00"}
      - {at: "10:00", go: market}
      - {at: "11:30", go: mill}
      - {at: "13:30", go: bakery}
      - {at: "15:00", go: forge}
      - {at: "18:30", go: well}
      - {at: "20:00", go: tavern}
      - {at: "23:00", do: goToBed}

  Grim: &bandit
    <<: *person
    at: [52.5, 2.5]
    faction: bandits
    carries: []
    schedule:
      - {at: "06:00", go: camp}
      - {at: "15:30", do: {raid: {targetId: apple-stall}}}
      - {at: "17:00", go: camp}
      - {at: "22:00", do: goToBed}
  Snag: {<<: *bandit, at: [54.5, 2.5]}
  Vex: {<<: *bandit, at: [56.5, 5.5]}
