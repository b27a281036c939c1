"""One scene, changed only by commands and ticks that a journal can hold. It knows no network."""
