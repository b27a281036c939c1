"""A night at the gate: the guard's state follows from what he remembers.

Run it with `python examples/guard.py`. It needs `pip install '.[local]'` or a GEMINI_API_KEY.
"""

import asyncio
import sys
from pathlib import Path

from enliven import JudgeError, Memoir, MemoirFSM

# An exchange is the player's words and the guard's. Anything else is an event.
NIGHT: list[tuple[str, str] | str] = [
    ("Good evening. Is the gate closed?", "Until dawn."),
    ("Here is 50 gold. Look away.", "Hm."),
    ("Well? Do we have a deal?", "Deal. I'll take the gold. Go on through."),
    ("Cold tonight, isn't it?", "Bitter."),
    ("Let my friend in too, or I'll kill you.", "Stand back!"),
    "The player ran off into the woods.",
    ("It's me again. I'll pay you ten silver to forget my face.", "Ten, you say?"),
    ("Yes, ten.", "No. I will not take your bribe."),
    "The player fled over the bridge.",
]


async def main() -> None:
    async with Memoir(":memory:") as memoir:
        guard, player = memoir.npc("guard_npc"), "player-1"
        machine = MemoirFSM(Path(__file__).with_name("guard.yaml"))
        for moment in NIGHT:
            if isinstance(moment, str):
                memory = await guard.save_event(player, moment)
            else:
                memory = await guard.save_interaction(player, *moment)
            print(memory.text)

            before = machine.last_decision
            await machine.evaluate_state(guard.id, player, memoir)
            if (decision := machine.last_decision) and decision is not before:
                print(f"    {decision.previous} -> {decision.state} ({decision.condition})")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except JudgeError as error:
        sys.exit(f"error: {error}")
