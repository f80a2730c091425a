import torch
import triton
import triton.language as tl
from findings import finds


@triton.jit
def copy(source, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(source + tl.arange(0, N)))


def layer(x, weights):
    return torch.softmax(x.sin() @ weights, dim=1).square().sum()


def test_compiled_kernels_give_the_eager_results():
    x = torch.randn(8, 16, device="cuda", requires_grad=True)
    weights = torch.randn(16, 20, device="cuda")
    compiled, eager = torch.compile(layer, mode="reduce-overhead")(x, weights), layer(x, weights)
    torch.testing.assert_close(compiled, eager)
    torch.testing.assert_close(torch.autograd.grad(compiled, x), torch.autograd.grad(eager, x))


def test_a_users_kernel_is_checked_within_compiled_code():
    @torch.compile  # <- call
    def copied(x):
        out = torch.empty_like(x)
        copy[(1,)](x, out, 32)
        return out

    with finds("out-of-bounds", "`source`", at="call"):
        copied(torch.ones(64, device="cuda")[33:])
