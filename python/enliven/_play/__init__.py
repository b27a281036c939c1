"""`Scene` itself, which ties the stage to the built-in minds, with its files and journals."""
