"""An adapter for each kind of array. It unwraps and wraps, and never calls an op."""
