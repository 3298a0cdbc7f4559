"""The workloads of workloads/decoders.rs in llama.cpp, with flash attention, on the files that those have written."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

# The most tokens of a prompt in one pass, as in vulkern.
CHUNK = 2048


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"error: {command[0]} failed after printing:\n{done.stderr[-2000:]}")
    return done.stdout


def measure(programs: Path, job_file: Path) -> tuple[float, str]:
    """The microseconds of a step, or of the prompt, and where llama.cpp says that it ran, if it does.

    Its first run of a shape compiles pipelines, so the fastest counts.
    """
    job = json.loads(job_file.read_text())
    sequences, prompt, steps = job["sequences"], job["prompt"], job["steps"]
    common = ["-m", job_file.resolve().with_name(job["file"]), "-ngl", 99, "-b", CHUNK, "-ub", CHUNK]
    if sequences > 1:
        sizes = [
            "-c",
            2 * sequences * (prompt + steps),
            "-npp",
            prompt,
            "-ntg",
            steps,
            "-npl",
            f"{sequences},{sequences}",
        ]
        lines = output_of(programs / "llama-batched-bench", *common, "-fa", "on", *sizes, "--output-format", "jsonl")
        runs: list[Any] = [json.loads(line) for line in lines.splitlines() if line.startswith("{")]
        return 1e6 * min(run["t_tg"] for run in runs) / steps, ""
    sizes = ["-p", 0, "-n", steps, "-d", prompt] if steps else ["-p", prompt, "-n", 0]
    (result,) = json.loads(output_of(programs / "llama-bench", *common, "-fa", 1, *sizes, "-r", 3, "-o", "json"))
    place = f"{result['backends']} on {result['gpu_info'] or result['cpu_info']}"
    return min(result["samples_ns"]) / 1e3 / max(steps, 1), place
