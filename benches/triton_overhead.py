"""What a small Triton test costs under warpcheck, beyond its imports and compiling.

    target/python/cuda13/bin/python benches/triton_overhead.py target/release/warpcheck [ROUNDS]

Both sides run pytest on one file, with Triton's cache filled. One only compiles the kernel, which needs no GPU.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUDGET_SECONDS = 2.0
TESTS = """
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(source, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(source + at, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), mask=column < columns)


def test_compile():
    signature = {"source": "*fp32", "out": "*fp32", "columns": "i32", "BLOCK": "constexpr"}
    triton.compile(triton.compiler.ASTSource(softmax, signature, {"BLOCK": 1024}), GPUTarget("cuda", 80, 32))


def test_run():
    x = torch.randn(128, 781, device="cuda")
    out = torch.empty_like(x)
    softmax[(128,)](x, out, 781, 1024)
    assert torch.allclose(out, x.softmax(1))
"""


def seconds(command: list[str], folder: str) -> tuple[float, float]:
    """On the clock, and of the CPU."""

    def now() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    variables = os.environ | {"TRITON_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
    start = now()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    end = now()
    return end[0] - start[0], end[1] - start[1]


def main(warpcheck: str, rounds: str = "5") -> None:
    pytest = [sys.executable, "-m", "pytest", "-q"]
    plain = [*pytest, "test_softmax.py::test_compile"]
    checked = [os.path.abspath(warpcheck), "check", "--", *pytest, "--warpcheck", "test_softmax.py::test_run"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_softmax.py").write_text(TESTS)
        # The first round fills the caches.
        _, *pairs = [(seconds(plain, folder), seconds(checked, folder)) for _ in range(int(rounds) + 1)]
    extras = [[after[index] - before[index] for before, after in pairs] for index in (0, 1)]
    for index, name in enumerate(["clock", "CPU"]):
        base = statistics.mean(before[index] for before, _ in pairs)
        mean, worst = statistics.mean(extras[index]), max(extras[index])
        print(f"{name}: {base:.2f} s to import and compile; the check adds {mean:.2f} s, at worst {worst:.2f} s")
    if statistics.mean(extras[0]) > BUDGET_SECONDS:
        sys.exit(f"over the budget of {BUDGET_SECONDS} s")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
