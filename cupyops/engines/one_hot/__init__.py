"""Fills in which each label sets one item."""
