"""A small town's lore, and what players ask of it."""

PAGES = {
    "Ashby": """\
# Ashby

Ashby is a market town of nine hundred people on the river Wend. It is governed by
a reeve, who is elected each spring. The present reeve is Alder Finch.

## The Old Mill

It stands a mile upstream, and has ground the town's grain for a hundred years. Odo Marsh owns it.

Nobody goes there at night, since lights were seen in the loft.

## The Drowned Bell

The only inn. A bed costs four coppers, and the eel pie is good. Marta keeps it.

## Getting about

- The **ferry** crosses at dawn and dusk, for two coppers.
- The north road is closed in winter, when the water is high.
- Wolves hunt in Blackthorn Wood, so carters travel in pairs.
""",
    "History": """\
THE SALT WAR

Forty years ago Queen Maud's army besieged the town for a whole summer. Her soldiers burned the
bridge, which was never rebuilt.

THE PLAGUE

A fever killed one in five, the year after the war. The dead lie under the orchard.
""",
    "Faith": "People pray to Saint Brannock, who tamed the floods. His feast is on the first day "
    "of harvest, and everyone wears a green ribbon. Witchcraft is punished by exile.",
}

# Each with words that the first passage must have.
COVERED = [
    ("Who owns the mill?", "Odo Marsh"),
    ("who is odo", "Odo Marsh"),
    ("Did Odo ever quarrel with his brother?", "Odo Marsh"),
    ("Hello! How much is the ferry?", "two coppers"),
    ("I've walked all day and my blisters ache. Is there an inn?", "only inn"),
    ("Who is the reeve?", "Alder Finch"),
    ("What happened to the bridge?", "burned"),
    ("Tell me about the Salt War.", "Queen Maud"),
    ("Are there wolves around here?", "Blackthorn"),
    ("Is the north road open?", "closed in winter"),
    ("What's the punishment for witchcraft?", "exile"),
    ("When is Saint Brannock's feast?", "harvest"),
    ("Why does nobody go to the mill at night?", "lights"),
]
UNCOVERED = [
    "Hello",
    "thanks, how are you?",
    "Good morning! Lovely day.",
    "Good night.",
    "What is it?",
    "Can I have some water?",
    "I like your old hat.",
    "Do you know any good jokes?",
    "Where can I find a dragon?",
    "Do dragons sleep in the river?",
    "How many people have you met today?",
    "What's your favourite colour?",
    "I need a new sword.",
    "See you in January.",
    "Have you had a good year?",
    "My wife wears a blue hat.",
    "?!",
    "",
]
# These share no word with their answers.
PARAPHRASED = [
    ("Which deity do you worship?", "Brannock"),
    ("Was there ever an epidemic?", "fever"),
    ("Is there a boat to the other side?", "ferry"),
    ("Where could I get lodging and a meal?", "only inn"),
    ("Who is the mayor?", "Alder Finch"),
    ("Any dangerous animals in the forest?", "Wolves"),
]
