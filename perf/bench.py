"""Time the listed cases through the public functions, beside the floor and the peers."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

from perf import cases, peers, report
from perf.floor import LARGE_US, floor_us
from perf.measure import measure_cupyops, measure_peer, precompile, recording_failure
from perf.report import Result, peer_times, print_table, share
from perf.timing import measure_rates


def load_peers(names: Sequence[str]) -> dict[str, peers.Peer]:
    loaded = {}
    for name in names:
        try:
            loaded[name] = peers.load(name)
        except (ImportError, OSError, RuntimeError) as error:
            print(f"Skipping {name}: {error}")
    return loaded


def speedup(result: Result) -> float:
    """How many times faster than the best peer."""
    return min(peer_times(result).values()) / result["cupyops"]["us"]


def speedups_over_cupy(results: Sequence[Result]) -> list[float]:
    return [
        times["cupy"] / result["cupyops"]["us"]
        for result in results
        if "cupy" in (times := peer_times(result))
    ]


def print_cases(results: Sequence[Result], names: Sequence[str]) -> None:
    def cell(outcome: dict | None) -> str:
        if outcome is None:
            return ""
        mark = "!" if report.fault(outcome) else ""
        return f"{outcome['us']:.1f}{mark}" if "us" in outcome else "failed"

    print_table(
        ["case", "kernel", "floor", "cupyops", "share", *names],
        [
            [
                result["case"]["name"],
                result["cupyops"]["kernel"],
                f"{result['floor_us']:.1f}",
                cell(result["cupyops"]),
                f"{share(result):.0%}",
                *(cell(result["peers"].get(name)) for name in names),
            ]
            for result in results
        ],
    )
    print("Times are microseconds a call. ! marks a failed check.")


def summary_row(label: str, results: Sequence[Result]) -> list[object]:
    row = [label, len(results), f"{geometric_mean(map(share, results)):.1%}"]
    compared = [result for result in results if peer_times(result)]
    if not compared:
        return [*row, "", "", ""]
    worst = min(compared, key=speedup)
    over_cupy = speedups_over_cupy(results)
    return [
        *row,
        f"{geometric_mean(over_cupy):.1f}x" if over_cupy else "",
        f"{geometric_mean(map(speedup, compared)):.2f}x",
        f"{speedup(worst):.2f}x {worst['case']['name']}",
    ]


def print_summary(results: Sequence[Result]) -> None:
    large = [result for result in results if result["floor_us"] >= LARGE_US]
    rows = []
    for family in dict.fromkeys([*cases.FAMILIES, *(result["family"] for result in large)]):
        members = [result for result in large if result["family"] == family]
        if members:
            rows.append(summary_row(f"{family} family", members))
        for op in dict.fromkeys(result["op"] for result in members):
            rows.append(summary_row(f"  {op}", [one for one in members if one["op"] == op]))
    print_table(["large cases", "count", "share", "over CuPy", "over best peer", "worst"], rows)
    print("Shares and speed-ups are geometric means.")

    small = [result for result in results if result["floor_us"] < LARGE_US]
    labels = {"reduce": "Small reductions", "move": "Small moves", "elementwise": "Small ufuncs"}
    print_small("Small cases", [result for result in small if result["family"] not in labels])
    for family, label in labels.items():
        print_small(label, [result for result in small if result["family"] == family])


def print_small(label: str, results: Sequence[Result]) -> None:
    if results:
        mean = geometric_mean(result["cupyops"]["us"] for result in results)
        print(f"\n{label}: {mean:.1f} us a call")
    if ratios := [speedup(result) for result in results if peer_times(result)]:
        print(f"{geometric_mean(ratios):.2f}x the best peer of each, at worst {min(ratios):.2f}x")
    if ratios := speedups_over_cupy(results):
        print(f"{geometric_mean(ratios):.2f}x CuPy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_filters(parser)
    parser.add_argument(
        "--peer", nargs="*", choices=peers.NAMES, default=peers.NAMES, help="alone: no peers"
    )
    parser.add_argument(
        "--file", nargs="+", type=Path, default=cases.LISTED, help="cases, or a sweep's report"
    )
    parser.add_argument(
        "--accelerated", action="store_true", help="run code in CuPy's spelling, under the switch"
    )
    parser.add_argument("--no-check", dest="check", action="store_false")
    parser.add_argument("--output", type=Path, default=Path("build/bench.json"))
    options = parser.parse_args()

    asked = cases.select(cases.load(options.file), options)
    chosen = list(filter(cases.can_run, asked))
    if skipped := [case.name for case in asked if case not in chosen]:
        print(
            f"Skipping what needs operators, or functions that cupyops lacks: {' '.join(skipped)}"
        )
    if not chosen:
        raise SystemExit("No case is left.")
    if options.accelerated:
        chosen = [
            cases.parse(case.source | {"accelerated": True})
            for case in chosen
            if "code" in case.source
        ]
    precompile(chosen)
    rates, loaded = measure_rates(), load_peers(options.peer)
    results: list[Result] = []
    run = {
        "machine": report.describe_machine(),
        "peers": {name: peer.version for name, peer in loaded.items()},
        "bytes_per_us": asdict(rates),
        "results": results,
    }
    print(run["machine"], f"copy {rates.copy / 1e6:.2f} TB/s, memset {rates.memset / 1e6:.2f} TB/s")
    for case in chosen:
        result = {"case": case.source, "op": case.op, "family": case.family}
        result["floor_us"] = floor_us(case, rates)
        result |= {"cupyops": recording_failure(measure_cupyops, case, options.check), "peers": {}}
        for name, peer in loaded.items():
            if outcome := recording_failure(measure_peer, case, peer, options.check):
                result["peers"][name] = outcome
                if reason := report.fault(outcome):
                    print(f"\n{name} on {case.name}: {reason[:200]}")
        results.append(result)
        report.save(options.output, run)
        print(".", end="", file=sys.stderr, flush=True)
    print_cases(report.timed(results), list(loaded))
    print_summary(report.timed(results))
    report.exit_on_faults(results)


if __name__ == "__main__":
    main()
