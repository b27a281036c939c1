"""One small life, written for enliven, for Mesa and for krABMaga. `rules` states it."""
