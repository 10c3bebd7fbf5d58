"""`fuse`: stand-in arrays, the graph that they build, and its cutting into launches."""
