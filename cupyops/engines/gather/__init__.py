"""Copies whose source is found by a rule or an index."""
