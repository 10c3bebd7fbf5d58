"""Sorts, and selections by rank."""
