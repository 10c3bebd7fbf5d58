"""Copies of several pieces into one target."""
