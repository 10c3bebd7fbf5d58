"""Every name of CuPy's that we use and its documentation lacks. tests/accelerator checks each."""

from __future__ import annotations

import cupy

# The ufuncs behind astype, copy, copyto and `x[...] = y`; behind where; and behind clip.
COPY = cupy._core.elementwise_copy
WHERE = cupy._sorting.search._where_ufunc
CLIP = cupy._core._routines_math.clip
# COPY takes a mask by this keyword.
MASK = "_where"

is_fusing = cupy._core._fusion_thread_local.is_fusing
