"""The part of numpy.linalg that is a reduction."""

from .ops.norm import norm

__all__ = ["norm"]
