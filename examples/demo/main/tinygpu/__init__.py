"""A small array library. Every function takes CuPy or NumPy as `xp`."""

from tinygpu.layers import layer_norm, softmax
from tinygpu.signal import moving_average

__all__ = ["layer_norm", "moving_average", "softmax"]
