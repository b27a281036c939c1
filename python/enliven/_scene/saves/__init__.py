"""A scene's snapshots and exported beings: their formats, their checks and their upgrades."""
