"""`enliven test`: reads a script of players' lines, plays it through a `Dialogue`, and reports."""
