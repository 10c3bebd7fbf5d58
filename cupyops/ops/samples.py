"""Arrays for the ops' examples. Their shapes are odd, so that the kernels' edges run too."""

import numpy as np


class Samples:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self.rows = 4 * random.standard_normal((37, 1001), dtype=np.float32)
        self.maps = random.standard_normal((3, 12, 34, 46), dtype=np.float32).astype(np.float16)
        self.frame = random.integers(256, size=(67, 91, 3), dtype=np.uint8)
        self.labels = random.integers(1001, size=37)
