map:
  rows:
    - "......"
    - "......"
    - "#####."
    - "......"
    - "......"
things:
  pear: {kind: apple, at: [3, 3]}
beings:
  ann: {at: [0.5, 0.5], player: true, carries: {coin: 60}}
  guard:
    at: [1.5, 0.5]
    machine:
      initialState: wary
      states:
        wary:
          lines: [Halt., Move along.]
          transitions:
            player_offers_gold: {to: confides, takes: {coin: 50}, from: []}
        confides:
          knows: [I saw Odo at the mill.]
