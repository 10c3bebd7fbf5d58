"""Makes CuPy's own spellings run our kernels. Only what `switch` loads late imports CuPy."""
