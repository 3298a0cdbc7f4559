"""Times seeded cases beside PyTorch on CUDA, and prints the geometric mean of the ratios and the worst cases."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import draw
from compare import HERE, benchmark_command

# Below this many microseconds, PyTorch's time is mostly that of a launch.
LEAST = 20


def time_peer(seed: int, count: int) -> list[dict[str, Any]]:
    from peer_cases import measure

    kept: dict[str, dict[str, Any]] = {}
    for case in draw.cases(seed):
        if len(kept) == count:
            break
        if (microseconds := measure(case).microseconds) >= LEAST:
            kept[case["name"]] = {**case, "peer_us": microseconds}
    return list(kept.values())


def time_ours(cases: list[dict[str, Any]]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(cases, file)
        file.flush()
        done = subprocess.run([*benchmark_command(), "--sweep", file.name], cwd=HERE.parent, stdout=subprocess.PIPE)
    if done.returncode != 0:
        sys.exit("error: the sweep failed")
    times = dict(line.split() for line in done.stdout.decode().splitlines())
    for case in cases:
        case["ours_us"] = float(times[case["name"]])


def report(cases: list[dict[str, Any]], worst: int) -> None:
    def ratio(case: dict[str, Any]) -> float:
        return float(case["peer_us"] / case["ours_us"])

    for op in sorted({case["op"] for case in cases}):
        own = [ratio(case) for case in cases if case["op"] == op]
        print(f"{op:<18} {len(own):>3} cases, geometric mean {geometric_mean(own):.2f}, least {min(own):.2f}")
    print(f"\n{len(cases)} cases, geometric mean {geometric_mean(map(ratio, cases)):.2f}. The worst:")
    for case in sorted(cases, key=ratio)[:worst]:
        print(f"{ratio(case):.2f} {case['ours_us']:>9.1f} µs {case['peer_us']:>9.1f} µs  {case['name']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=320)
    parser.add_argument("--worst", type=int, default=10, help="how many cases to list")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the cases and their times to FILE")
    arguments = parser.parse_args()
    cases = time_peer(arguments.seed, arguments.cases)
    time_ours(cases)
    if arguments.json:
        arguments.json.write_text(json.dumps(cases, indent=1) + "\n")
    report(cases, arguments.worst)


if __name__ == "__main__":
    main()
