"""Time random large cases, and report how far the worst fall from the limit.

To run one again beside the peers: python -m perf.bench --file build/sweep.json --case copy_17
"""

import argparse
import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from perf import report
from perf.cases import FAMILIES, Case
from perf.draw import draw
from perf.floor import floor_us, needs_two_reads
from perf.measure import measure_cupyops, precompile, recording_failure
from perf.report import Result, share
from perf.timing import measure_rates


def measure(case: Case, check: bool = True) -> Result:
    two_reads = needs_two_reads(case)
    return {
        "case": case.source,
        "family": f"{case.family}, two reads" if two_reads else case.family,
        "floor_us": floor_us(case, measure_rates(), reads=1 + two_reads),
        "cupyops": recording_failure(measure_cupyops, case, check),
    }


def print_summary(results: Sequence[Result], listed: int) -> None:
    rows = []
    for family in sorted({result["family"] for result in results}):
        members = sorted((result for result in results if result["family"] == family), key=share)
        print(f"\nThe worst of {family}:")
        for result in members[:listed]:
            entry = json.dumps(result["case"], separators=(",", ":"))
            print(f"{share(result):4.0%} {result['cupyops']['kernel']} {entry}")
        percentiles = np.percentile([share(result) for result in members], [0, 10, 50])
        rows.append([family, len(members), *(f"{value:.0%}" for value in percentiles)])
    report.print_table(["family", "cases", "worst", "tenth percentile", "median"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    parser.add_argument("--count", type=int, default=100, help="cases in each family")
    parser.add_argument("--worst", type=int, default=10, help="how many of the worst to list")
    parser.add_argument("--no-check", dest="check", action="store_false")
    parser.add_argument("--output", type=Path, default=Path("build/sweep.json"))
    options = parser.parse_args()

    print(f"Seed {options.seed}", flush=True)
    results: list[Result] = []
    run = {
        "machine": report.describe_machine(),
        "seed": options.seed,
        "bytes_per_us": asdict(measure_rates()),
        "results": results,
    }
    for family in options.family:
        cases = draw(family, options.seed, options.count)
        precompile(cases)
        for case in cases:
            results.append(measure(case, options.check))
            report.save(options.output, run)
    print_summary(report.timed(results), options.worst)
    print(f"Seed {options.seed} on {run['machine']['device']}", flush=True)
    report.exit_on_faults(results)


if __name__ == "__main__":
    main()
