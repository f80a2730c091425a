import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl
from findings import finds


@triton.jit
def reverse(source, scratch, out, N: tl.constexpr, WAITS: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(scratch + at, tl.load(source + at))
    if WAITS:
        tl.debug_barrier()
    tl.store(out + at, tl.load(scratch + (N - 1 - at)))  # <- reverse


@triton.jit
def total(N: tl.constexpr, stride, values, out):
    loaded = tl.load(values + tl.arange(0, N) * stride)  # <- total
    tl.store(out, tl.sum(loaded))


configurations = [triton.Config({"K": 16}, num_warps=1), triton.Config({"K": 32}, num_warps=2)]
launched = []


@triton.autotune(configurations, key=[], post_hook=lambda arguments, exception: launched.append(arguments["K"]))
@triton.jit
def product(a, b, out, K: tl.constexpr):
    side = tl.arange(0, 32)
    sums = tl.zeros((32, 32), tl.float32)
    for start in range(0, 64, K):
        inner = start + tl.arange(0, K)
        sums += tl.dot(tl.load(a + side[:, None] * 64 + inner), tl.load(b + inner[:, None] * 32 + side))
    tl.store(out + side[:, None] * 32 + side, sums)


def reversed_row(waits):
    row = torch.arange(128, device="cuda")
    out = torch.empty_like(row)
    reverse[(1,)](row, torch.zeros_like(row), out, 128, waits)
    return out


def test_a_race_is_told_in_tritons_words():
    with finds("data-race", "`scratch`", "`tl.debug_barrier()`", at="reverse"):
        reversed_row(waits=False)


def test_that_advice_mends_it():
    assert reversed_row(waits=True).tolist() == list(range(127, -1, -1))


def test_a_load_one_element_past_a_view_is_at_its_own_line():
    with finds("out-of-bounds", "read past the end of `values`", "`mask`", at="total"):
        total[(1,)](128, 1, torch.ones(131, device="cuda")[4:], torch.empty(1, device="cuda"))


def test_empty_is_unwritten_through_pytorchs_operators():
    values, out = torch.empty(256, device="cuda"), torch.empty(1, device="cuda")
    values[::2] = 1
    total[(1,)](128, 2, values.double().float(), out)
    assert out.item() == 128
    with finds("uninitialized-read", "`values`", at="total"):
        total[(1,)](128, 1, values.double().float(), out)
        out.item()


def test_a_failed_assertion_leaves_the_device_to_later_tests():
    @triton.jit(debug=True)
    def positive(value):
        tl.device_assert(tl.load(value) > 0, "not positive")  # <- positive

    with finds("assertion", "not positive", at="positive"):
        positive[(1,)](torch.zeros(1, device="cuda"))
    assert torch.ones(2, device="cuda").sum().item() == 2


def test_each_configuration_runs_once():
    a, b = torch.randn(32, 64, device="cuda").half(), torch.randn(64, 32, device="cuda").half()
    out = torch.empty(32, 32, device="cuda")
    product[(1,)](a, b, out)
    torch.testing.assert_close(out, a.float() @ b.float(), atol=1e-3, rtol=1e-3)
    assert launched == [16, 32]


def test_a_benchmark_runs_once():
    calls = []
    assert len(triton.testing.do_bench(lambda: calls.append(1), quantiles=[0.5, 0.2, 0.8])) == 3
    assert calls == [1]


def test_a_kernel_and_an_operator_race_between_streams():
    values, out = torch.ones(128, device="cuda"), torch.zeros(1, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total[(1,)](128, 1, values, out)
    with finds("stream-race", "`aten::add`", "`total`", at="early"):
        out + 1  # <- early
