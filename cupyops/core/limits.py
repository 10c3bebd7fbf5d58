"""What a GPU offers, as plain data for the planners, and the library's own limits."""

from typing import NamedTuple

MAX_RANK = 16
MAX_ITEMS = 2**40
MAX_HOST_VALUES = 16
MAX_BLOCKS = 2**31 - 1
PORTABLE_CLUSTER, LARGE_CLUSTER = 8, 16


class Limits(NamedTuple):
    compute_capability: int
    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int
    threads_per_multiprocessor: int
    largest_cluster: int


OLDEST = Limits(75, 40, 64 * 1024, 64 * 1024, 1024, 1)  # a T4
H100 = Limits(90, 132, 227 * 1024, 228 * 1024, 2048, LARGE_CLUSTER)
