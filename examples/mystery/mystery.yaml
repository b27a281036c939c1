# The Ferryman: a murder in a river village. Play it with
#   enliven chat examples/mystery/mystery.yaml
size: 400
factions:
  watch: {}

kinds:
  locket:
    portable: true
    description: A silver locket on a broken chain. Inside is a curl of grey hair, and the letter M.
  ferry:
    landmark: true
    description: The ferry is tied up, with a black ribbon on its pole. Nobody has crossed for three days.
  gate:
    landmark: true
    description: From the top of the gate, a watchman can see all along the river.
  hall:
    landmark: true
    description: A notice on the door says that Tom Reed drowned by misadventure.
  mill:
    landmark: true
    description: The wheel stands still, and the floor has been scrubbed.
  weir:
    landmark: true
    description: The water from the mill slows here, and leaves what it carries in the reeds.

things:
  ferry: {kind: ferry, at: [0, -3]}
  gate: {kind: gate, at: [-40, 12]}
  hall: {kind: hall, at: [-8, 42]}
  mill: {kind: mill, at: [42, 12]}
  weir: {kind: weir, at: [36, -26]}
  locket: {kind: locket, at: [38, -28]}

lore:
  - lore
  - title: The watch's orders
    factions: watch
    text: |
      # Curfew
      The curfew bell rings at ten. A watchman must report anyone who is out after it, or lose his post.

beings:
  traveller: {at: [0, 0], player: true, carries: {coin: 10}}
  Maud:
    at: [2, 0]
    carries: {coin: 40}
    machine: [maud.yaml, ferryman.yaml]
    persona:
      archetype: widow
      tone: Quiet and direct.
      description: You are Maud Reed. Your husband Tom, the ferryman of Ashby, was found drowned three days ago.
  Bram:
    at: [-38, 10]
    faction: watch
    machine: [bram.yaml, ferryman.yaml]
    persona:
      archetype: guard
      tone: Gruff and weary.
      description: You are Bram, who keeps the night watch at the gate of Ashby. You are cold, lonely and badly paid.
  Odo:
    at: [40, 10]
    machine: [odo.yaml, ferryman.yaml]
    persona:
      archetype: miller
      tone: Hearty, and a little too loud.
      description: You are Odo Marsh, the miller of Ashby. You have not been sleeping well.
  Hild:
    at: [-6, 40]
    faction: watch
    machine: ferryman.yaml
    persona:
      archetype: reeve
      tone: Dry and exact.
      description: You are Hild, the reeve of Ashby. You keep the law, and you act only on proof.
