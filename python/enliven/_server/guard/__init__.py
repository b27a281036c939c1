"""Who gets in. `door` decides, `middleware` applies it, and `connection` minds what ASGI hides."""
