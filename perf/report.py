"""A run's results: saved as JSON, and read back as shares of the limit."""

import json
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

# Holds "case", "family", "floor_us" and "cupyops", and in a benchmark "op" and "peers".
Result = dict[str, Any]


def describe_machine() -> dict[str, Any]:
    import cupy  # Reports are also read where there is no GPU.

    return {
        "device": cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode(),
        "cuda": cupy.cuda.runtime.runtimeGetVersion(),
        "cupy": cupy.__version__,
        "python": platform.python_version(),
    }


def save(path: Path, report: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report))


def timed(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if "us" in result["cupyops"]]


def share(result: Result) -> float:
    return result["floor_us"] / result["cupyops"]["us"]


def peer_times(result: Result) -> dict[str, float]:
    return {name: outcome["us"] for name, outcome in result["peers"].items() if "us" in outcome}


def fault(outcome: dict[str, Any]) -> str | None:
    if "error" in outcome:
        return outcome["error"]
    if outcome.get("wrong"):
        return f"{outcome['wrong']} wrong items"
    if outcome.get("extra_bytes", 0) > outcome.get("extra_bytes_allowed", 0):
        return f"allocated {outcome['extra_bytes']} bytes beyond its results"
    return None


def exit_on_faults(results: Iterable[Result]) -> None:
    faults = [
        f"FAILED {reason}\n  {json.dumps(result['case'])}"
        for result in results
        if (reason := fault(result["cupyops"]))
    ]
    if faults:
        raise SystemExit("\n".join([*faults, f"{len(faults)} cases failed."]))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown that also lines up in a terminal."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print()
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
