"""Runs the benchmarks and the same work in PyTorch on CUDA, and prints both times side by side.

The peer of a workload that PyTorch lacks is one CPU core, which the benchmarks time as NAME@one-core. That of a whole
language model is llama.cpp, if --llama-cpp says where its programs are.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import llama_cpp_timing

HERE = Path(__file__).resolve().parent
ONE_CORE = "@one-core"
HEADING = f"{'workload':<42} {'ours µs':>10} {'peer µs':>10} {'ratio':>7}"

Rows = dict[str, dict[str, float]]


def benchmark_command() -> list[str]:
    """A bundle has the binary beside this script. In a checkout, Cargo builds it."""
    binary = HERE / "workloads"
    return [str(binary), "--bench"] if binary.is_file() else "cargo bench --features full --bench workloads --".split()


def run_ours(pattern: str, models: Path) -> tuple[str, dict[str, float]]:
    """The device, and each workload's time in microseconds."""
    command = [*benchmark_command(), "--output-format", "bencher", "--", f"^(?:{pattern})(?:{ONE_CORE})?/time$"]
    environment = os.environ | {"VULKERN_BENCH_MODELS": str(models)}
    done = subprocess.run(command, cwd=HERE.parent, env=environment, stdout=subprocess.PIPE, text=True)
    device = re.search(r"^device: (.*)$", done.stdout, re.M)
    if done.returncode != 0 or not device:
        sys.exit(f"error: the benchmarks failed after printing:\n{done.stdout}")
    rows = re.findall(r"^test (\S+)/time \.\.\. bench: +([\d,]+) ns", done.stdout, re.M)
    if not rows:
        sys.exit(f"error: no workload matches {pattern!r}")
    return device[1], {name: int(nanoseconds.replace(",", "")) / 1e3 for name, nanoseconds in rows}


def against_llama_cpp(programs: Path | None, models: Path, device: str, ours: dict[str, float]) -> Rows:
    if programs is None:
        print(f"Without --llama-cpp, these have no peer (µs): {ours}\n")
        return {}
    print(f"{device}, against llama.cpp\n\n{HEADING}")
    workloads = {}
    for name, ours_us in ours.items():
        peer_us, place = llama_cpp_timing.measure(programs, models / f"{name}.json")
        workloads[name] = {"ours_us": ours_us, "peer_us": peer_us}
        print(f"{name:<42} {ours_us:>10.1f} {peer_us:>10.1f} {peer_us / ours_us:>7.2f}  {place}", flush=True)
    return workloads


def against_pytorch(arguments: argparse.Namespace, device: str, ours: dict[str, float]) -> Rows:
    try:
        import peer
        from timing import Timing
    except ImportError as error:
        sys.exit(f"error: the comparison needs PyTorch for CUDA: {error}. Ours, in µs: {ours}")
    if not peer.available():
        sys.exit(f"error: PyTorch finds no CUDA device. Ours, in µs: {ours}")

    ceilings = peer.ceilings()
    ceilings["bytes"] = arguments.bandwidth * 1e6 if arguments.bandwidth else ceilings["bytes"]
    ceilings["bf16"] = arguments.tflops * 1e6 if arguments.tflops else ceilings["bf16"]
    print(f"{device}, against {peer.describe()}")
    memory, halves, floats = (ceilings[kind] / 1e6 for kind in ("bytes", "bf16", "f32"))
    print(f"ceilings: {memory:.2f} TB/s, {halves:.0f} TFLOP/s in bf16, {floats:.0f} in f32\n")
    print(f"{HEADING} {'ceiling':>8} {'eager µs':>10}")
    workloads = {}
    for name, ours_us in ours.items():
        if name.endswith(ONE_CORE):
            continue
        core_us = ours.get(name + ONE_CORE)
        if core_us is None and name.partition("@")[0] not in peer.WORKLOADS:
            workloads[name] = {"ours_us": ours_us}
            print(f"{name:<42} {ours_us:>10.1f}", flush=True)
            continue
        timing = peer.measure(name.partition("@")[0]) if core_us is None else Timing(core_us)
        workloads[name] = {"ours_us": ours_us, "peer_us": timing.microseconds}
        if timing.eager_microseconds:
            workloads[name]["eager_us"] = timing.eager_microseconds
        share = f"{timing.amount / ours_us / ceilings[timing.kind]:.0%}" if timing.amount else ""
        share = share if core_us is None else "(1 core)"
        ratio = timing.microseconds / ours_us
        eager = f"{timing.eager_microseconds:.1f}" if timing.eager_microseconds else ""
        times = f"{ours_us:>10.1f} {timing.microseconds:>10.1f}"
        print(f"{name:<42} {times} {ratio:>7.2f} {share:>8} {eager:>10}", flush=True)
    return workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=".*", help="a regular expression for whole workload names")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the times to FILE")
    parser.add_argument("--bandwidth", type=float, metavar="TB/S", help="the ceiling of memory (default: a CUDA copy)")
    parser.add_argument("--tflops", type=float, help="the ceiling of bf16 products (default: a large one in cuBLAS)")
    parser.add_argument(
        "--llama-cpp", type=Path, metavar="DIR", help="the folder of llama-bench and llama-batched-bench"
    )
    arguments = parser.parse_args()
    for program in ["llama-bench", "llama-batched-bench"] if arguments.llama_cpp else []:
        if not (arguments.llama_cpp / program).is_file():
            sys.exit(f"error: {arguments.llama_cpp} has no {program}")

    with tempfile.TemporaryDirectory() as scratch:
        models = Path(os.environ.get("VULKERN_BENCH_MODELS", scratch)).resolve()
        device, ours = run_ours(arguments.pattern, models)
        decoders = {name: ours.pop(name) for name in list(ours) if (models / f"{name}.json").is_file()}
        programs = arguments.llama_cpp and arguments.llama_cpp.resolve()
        workloads = against_llama_cpp(programs, models, device, decoders) if decoders else {}
    workloads |= against_pytorch(arguments, device, ours) if ours else {}
    if arguments.json:
        arguments.json.write_text(json.dumps({"device": device, "workloads": workloads}, indent=2) + "\n")


if __name__ == "__main__":
    main()
