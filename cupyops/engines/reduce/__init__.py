"""Reductions along lines, with expressions before and after."""
