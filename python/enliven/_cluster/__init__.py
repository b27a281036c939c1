"""A world as zones, each a scene in this process or in a Ray actor.

The coordinator keeps every zone's snapshot and journal, and each reply brings it the records since.
So whatever it hasn't been told of hasn't happened, and a zone needs no disk of its own.
"""
