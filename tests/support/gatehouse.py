"""A guard with a persona, a secret, lore, six skills and a long past with one player."""

from stagehand import play, staged, tell

from enliven._util.background import submit
from enliven.minds import MemoirMind

PERSONA = "You are Mira, the night guard at Eastgate: gruff, tired and badly paid."
SECRET = "I saw Odo at the mill at midnight."
LORE = (
    "The old mill burned down last winter. Nobody has rebuilt it, and children say it is haunted."
)
PROMISE = "I promise to bring you a silver locket from the mill."
QUESTION = "What happened at the old mill, and what did I promise you?"
SKILLS = ["moveTo", "follow", "attack", "gesture", "rest", "greet"]
WORDS = ["rain", "bread", "boots", "harvest", "ale", "frost", "geese"]


def talk(llm, memoir, skills=SKILLS, chats=200, transitions=None):
    """Ann asks `QUESTION`. Returns the scene and its events."""
    state = {"skills": ["communicate", *skills], "knows": [SECRET], "hint": "Speak low."}
    state["transitions"] = transitions or {}
    machine = {"initialState": "confides", "variables": {"trust": 3}, "states": {"confides": state}}
    mira = memoir.npc("mira")

    async def past():
        await memoir.set_lore("The mill", LORE)
        await mira.save_interaction("ann", PROMISE, "I will hold you to that.")
        for day in range(chats):
            word = WORDS[day % len(WORDS)]
            reply = f"The {word} is no worse than it was {day} days ago. Now move along."
            await mira.save_interaction("ann", f"What do you make of the {word} today?", reply)

    submit(past()).result()
    scene = staged(memoir=memoir)
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    scene.set_mind("mira", MemoirMind(machine, llm))
    return scene, ask(scene)


def ask(scene):
    tell(scene, "ann", QUESTION)
    return play(scene, 0.5)
