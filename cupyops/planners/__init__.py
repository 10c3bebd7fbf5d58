"""The planners: pure functions from a problem and a GPU's limits to launches."""
