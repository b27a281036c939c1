"""`Dialogue`, which has NPCs talk with no scene.

Each call is a `Turn`, which waits behind the earlier ones of its NPC and player. What a failed or
cancelled turn leaves to the next is in the pair's `TurnRecord`, in the memoir.
"""
