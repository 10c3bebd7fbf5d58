"""Copies, with an expression on the way."""
