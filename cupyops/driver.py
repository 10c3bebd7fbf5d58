"""The CUDA driver's launch function, for which CuPy has no binding that takes attributes."""

import ctypes
import os

launch_kernel = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuLaunchKernelEx
