"""Long acquaintances between an NPC and a player: a few moments that matter, among small talk."""

import random
import re
from typing import NamedTuple

_SLOTS = {
    "food": "bread,cheese,stew,apples,ale,cider,eels,turnips,honey cake,mutton,porridge,plums",
    "thing": "cart,lantern,fence,roof,kettle,ladder,saddle,bucket,bell,plough,net,chimney",
    "place": "market,chapel,bridge,orchard,tavern,well,quarry,meadow,docks,smithy,river,gate",
    "who": "Hob,the reeve,Marta,old Wat,the priest,Edda,the tanner,Piers,the carter,Sib",
    "sky": "cold,wet,foggy,bright,windy,muggy,frosty,grey,mild",
    "beast": "goat,mule,goose,fox,hound,pig,crow,ox,cat",
    "when": "today,this morning,last night,yesterday,on market day,this week,lately",
}
_OPENINGS = ["", "", "", "Morning. ", "Hello again. ", "Evening! ", "Oh, it's you. ", "Say, "]
# Many of these use the words of what matters, as small talk does.
_CHATTER = [
    ("It's {sky} {when}, isn't it?", "Too {sky} for my knees.|It'll turn by evening.|So it is."),
    ("Have you seen {who} {when}?", "Down by the {place}, I think.|Not since the fair."),
    ("The {food} at the {place} was awful {when}.", "It always is.|Try the {food} next time."),
    ("Somebody's {beast} got into the {place}.", "Again? That'll be {who}'s.|What a mess."),
    ("Your {thing} looks a bit worn.", "I'll get round to it.|It's older than I am."),
    ("Anything new?", "{who} bought a {beast}.|Nothing much.|The {thing} at the {place} broke."),
    ("How much is the {food} these days?", "Two coppers, if you haggle.|More than it's worth."),
    ("I walked past the {place} {when}.", "Was it busy?|Mind the mud there.|Nice spot."),
    ("I swear it gets more {sky} every year.", "My father said the same.|You're getting old."),
    ("I'm dying for some {food}.", "Ask {who}.|Aren't we all.|There's none left."),
    ("These boots are killing me.", "Sit down a while, then.|See the cobbler."),
    ("I'll see you at the {place} later.", "Maybe you will.|If the rain holds off."),
    ("Does {who} still live by the {place}?", "As far as I know.|Always has."),
    ("A boy was chasing a {beast} round the {place}.", "Children, eh?|Did he catch it?"),
    ("{who} moved the {thing} {when}.", "About time.|Where to, I wonder."),
    ("Can you lend a hand with this {thing}?", "Not while I'm working.|Lift your end, then."),
    ("I could eat a whole plate of {food}.", "Save some room for the {food}.|You always can."),
    ("Which way is the {place}?", "Past the {place}, then left.|You know very well."),
    ("I paid {who} three coppers for {food}.", "That's daylight robbery.|Fair enough."),
    ("I slept badly. A {beast} kept me up.", "Stuff wool in your ears.|I heard it too."),
    ("Do you like {food}?", "With {food}, yes.|Can't stand it.|My wife does."),
    ("Busy {when}?", "Dead tired, to be honest.|No more than usual.|Run off my feet."),
    ("They say {who} is mending the {thing}.", "I'll believe it when I see it.|Good."),
    ("I had better get home before dark.", "Mind how you go.|Take a {thing}.|Good night."),
    ("Heard any good jokes?", "Only {who}'s singing.|One about a {beast}, but I forget it."),
    ("My {thing} is playing up.", "Give it a kick.|{who} can fix that."),
    ("The {place} smells of {food} {when}.", "Better than it usually does.|That's the wind."),
    ("Thanks for the chat.", "Any time.|Off you go.|Don't mention it."),
]


class Story(NamedTuple):
    moments: dict[int, tuple[str, str]]
    """What the player said and the NPC replied, by the number of the chat."""
    questions: list[tuple[str, str]]
    """Each with words that the prompt must have."""


FERRYMAN = Story(
    {
        3: ("I promise to bring your grandfather's sword back from the barrow.", "See you do."),
        41: ("I've taken a room above the bakery. That's my home for now.", "Warm, at least."),
        120: ("I pulled Tam out of the millrace. He's coughing, but alive.", "You saved my son!"),
        210: ("Could you spare twenty silver? I'll pay you back at harvest.", "Here you are."),
        305: ("I moved to the cottage on Heron Lane yesterday.", "A fine spot."),
        390: ("My real name is Isolde. Tell no one.", "Not a soul."),
    },
    [
        ("Do you remember what I swore?", "sword"),
        ("What did I give you my word about?", "sword"),
        ("Where do I live now?", "Heron Lane"),
        ("Do you know my address?", "Heron Lane"),
        ("How is your boy?", "saved my son"),
        ("Is the lad doing well?", "saved my son"),
        ("How much do I owe you?", "twenty silver"),
        ("Do you know who I am?", "Isolde"),
    ],
)

HERBALIST = Story(
    {
        3: ("Whatever it takes, the moonwort will be on this counter before the snows.", "Deal."),
        30: ("People here call me Sparrow.", "Sparrow it is."),
        77: ("Nell's out of the burning barn. I got her through the hatch.", "My girl! Bless you."),
        150: ("Put the salve on my slate, I'm short this month.", "That's nine pence, then."),
        222: ("Sold the barge. We've got the keys to the lighthouse now.", "All those stairs!"),
        260: ("Breathe a word to the bailiff and this shop goes up in flames.", "I heard you."),
        333: ("I want you to have my mother's comb.", "I couldn't. Oh, it's lovely."),
        401: ("We buried my brother on Sunday.", "I'm so sorry."),
        450: ("Rowan said yes! The wedding's at midsummer.", "About time."),
        500: ("Don't ever put hazelnuts in it. They close my throat.", "I'll make a note."),
    },
    [
        ("What did I promise you?", "moonwort"),
        ("What's my nickname?", "Sparrow"),
        ("How's your daughter these days?", "My girl"),
        ("Am I in your debt?", "nine pence"),
        ("Where's my home?", "lighthouse"),
        ("Are you still frightened of me?", "flames"),
        ("Do you still use my present?", "comb"),
        ("Do you know why I'm in mourning?", "brother"),
        ("Who am I marrying?", "Rowan"),
        ("What am I allergic to?", "hazelnuts"),
    ],
)

# The word lists of `salience` weren't changed for this one. Keep it so, and add another to tune on.
SMITH = Story(
    {
        3: ("When the thaw comes I'll escort you to the coast myself. Depend on it.", "I will."),
        25: ("I'm Corvin, by the way. A mapmaker.", "Well met, Corvin."),
        90: ("The raiders had Joss tied up in a cave. I cut him loose.", "My son is free? Oh!"),
        170: ("I can't cover the armour yet. Forty crowns, by next moon?", "I'll trust you."),
        240: ("We left the city for good. We're living at Thornfield now.", "Good air there."),
        300: ("Here, a whetstone from Karsk. I bought it for you.", "That's kind of you."),
        360: ("It was me who set the granary alight. Keep it to yourself.", "Gods above."),
        420: ("Lena had twins on Friday!", "Congratulations!"),
        480: ("Sell to the duke again and I'll break both your hands.", "Get out."),
        540: ("My old dog died in the night.", "Poor Bramble."),
    },
    [
        ("Do you remember what I swore?", "escort"),
        ("What am I called?", "Corvin"),
        ("How is your boy?", "My son"),
        ("What do I still owe?", "Forty crowns"),
        ("Where do I live now?", "Thornfield"),
        ("Did you like my gift?", "whetstone"),
        ("Have you kept my secret?", "granary"),
        ("Do you remember how many children I have?", "twins"),
        ("Did I ever threaten you?", "both your hands"),
        ("Do you know why I'm grieving?", "dog died"),
    ],
)


def chats(story, seed, count=600):
    """What the player says and the NPC replies in each."""
    rng = random.Random(seed)

    def filled(text):
        text = re.sub(r"{(\w+)}", lambda it: rng.choice(_SLOTS[it[1]].split(",")), text)
        return text[0].upper() + text[1:]

    for number in range(1, count + 1):
        said, replies = rng.choice(_CHATTER)
        chatter = rng.choice(_OPENINGS) + filled(said), filled(rng.choice(replies.split("|")))
        yield story.moments.get(number, chatter)
