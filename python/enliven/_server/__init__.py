"""`enliven serve`. `engine` has the scene and its storage, and the rest are ways to reach it."""
