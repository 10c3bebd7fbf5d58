"""The dispatch table, the tuning record and the planners. None of them knows an op."""
