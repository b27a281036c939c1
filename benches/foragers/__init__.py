"""One small life, written for Mesa and for krABMaga. `rules` states it."""
