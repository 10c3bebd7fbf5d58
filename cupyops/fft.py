"""The part of numpy.fft that only moves items."""

from .ops.shifts import fftshift, ifftshift

__all__ = ["fftshift", "ifftshift"]
