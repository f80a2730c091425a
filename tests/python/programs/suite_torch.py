"""PyTorch's own operators. The reference is the same code on the CPU."""

import copy
import threading

import pytest
import torch
import torch.nn.functional as F
from findings import finds
from torch import nn
from torch.autograd.profiler import profile

from warpcheck import device


def in_place_on_views(x):
    x = x.clone()
    x[1:, ::2].mul_(2)
    x.t()[0] = 7
    x[x > 1] = 0
    x.view(-1)[torch.tensor([1, 3])] += 1
    return x


CASES = {
    "scalars": lambda x: (2 - x) / 3 + torch.tensor(1.5),
    "broadcast": lambda x: x[:, :1].expand(4, 6) * x[0],
    "conversions": lambda x: (x.t().to(torch.bfloat16), (x * 9).long(), x.half().softmax(1, dtype=torch.float32)),
    "reductions": lambda x: (x.sum(), *x.max(0), x.var(1), x.cumsum(1), *x.sort(1)),
    "shapes from data": lambda x: (x[x > 0], x.nonzero(), x.sign().unique()),
    "products": lambda x: (x @ x.t(), torch.einsum("ab,cb->ca", x, x), torch.linalg.inv(x[:, :4])),
    "lists": lambda x: (torch.cat([x, x.flip(0)]), *torch._foreach_add([x, x[1]], 1)),
    "out": lambda x: (torch.add(x, 1, out=x.new_empty(0)), torch.mul(x, x, out=torch.empty_like(x))),
    "factories": lambda x: (torch.arange(5, device=x.device), torch.eye(3, device=x.device), x.new_full((2,), 3)),
    "complex": lambda x: (torch.fft.rfft(x).conj() @ torch.fft.rfft(x).t(), torch.complex(x, x).conj().imag + 1),
    "empty": lambda x: (x[:0] + 1, x[:0].sum()),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, attn_mask=x[:, :4] > -1),
    "in place": in_place_on_views,
}


@pytest.mark.parametrize("name", CASES)
def test_operators_give_the_cpus_results(name):
    x = torch.randn(4, 6, generator=torch.Generator().manual_seed(1))
    results = CASES[name](x.cuda())
    assert all(result.is_cuda for result in (results if isinstance(results, tuple) else [results]))
    torch.testing.assert_close(results, CASES[name](x), check_device=False, check_stride=name != "attention")


def test_training_takes_the_same_steps():
    layers = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.LayerNorm(8), nn.Linear(8, 3)]
    models = {"cpu": nn.Sequential(*layers)}
    models["cuda"] = copy.deepcopy(models["cpu"]).cuda()
    images, labels = torch.randn(5, 1, 4, 4), torch.tensor([0, 1, 2, 0, 1])
    for place, model in models.items():
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(2):
            optimiser.zero_grad()
            F.cross_entropy(model(images.to(place)), labels.to(place)).backward()
            optimiser.step()
    torch.testing.assert_close(models["cuda"].state_dict(), models["cpu"].state_dict(), check_device=False)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_give_the_same_results_and_gradients(kind):
    def results(layer, x):
        out = layer(x)[0]
        return out, torch.autograd.grad(out.sum(), list(layer.parameters()))

    torch.backends.cudnn.enabled = True
    layer, x = kind(4, 5), torch.randn(3, 2, 4)
    torch.testing.assert_close(results(copy.deepcopy(layer).cuda(), x.cuda()), results(layer, x), check_device=False)


@pytest.mark.parametrize(
    ("action", "words"),
    [(lambda: torch.eye(2, device="cuda").to_sparse(), "sparse_coo"), (lambda: profile().__enter__(), "profiler")],
)
def test_what_cannot_run_is_refused_by_name(action, words):
    with pytest.raises(device.NoVerdict, match=words):
        action()
    assert words in device.review()


def test_random_numbers_follow_the_devices_generator_alone():
    torch.manual_seed(3)
    host_state = torch.get_rng_state()
    first = torch.randn(4000, device="cuda")
    state = torch.cuda.get_rng_state()
    second = F.dropout(first)
    assert abs(first.mean()) < 0.1 and abs(first.std() - 1) < 0.1
    assert not torch.equal(first, torch.randn(4000, device="cuda"))
    torch.cuda.set_rng_state(state)
    assert torch.equal(second, F.dropout(first))
    assert torch.equal(first, torch.randn(4000, device="cuda", generator=torch.Generator("cuda").manual_seed(3)))
    assert torch.equal(host_state, torch.get_rng_state())


def test_threads_autocast_and_a_default_device():
    results = []

    def work():
        with torch.device("cuda"), torch.autocast("cuda"):
            results.append(torch.ones(2, 2) @ torch.ones(2, 2))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    torch.testing.assert_close(results, [torch.full((2, 2), 2, dtype=torch.half, device="cuda")])


def test_the_gpu_is_the_default_one_whatever_ptx_the_libraries_hold():
    assert torch.cuda.get_device_capability() == (8, 0)


def test_mixing_devices_fails_as_on_a_gpu():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2)


def test_only_what_depends_on_unwritten_elements_is_undefined():
    x = torch.empty(4, 4, device="cuda")
    x[:3] = 1
    assert (x * 2).sum(1)[:3].tolist() == [8] * 3
    assert torch.where(torch.arange(4, device="cuda")[:, None] < 3, x, 0).sum().item() == 12
    with finds("uninitialized-read", "`aten::sum`", at="sum"):
        x.sum().item()  # <- sum


def test_streams_that_wait_are_clean_and_others_race():
    side = torch.cuda.Stream()
    x = torch.zeros(8, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x[:4] += 1
    x[4:] += 2
    torch.cuda.current_stream().wait_stream(side)
    assert x.sum().item() == 12
    with finds("stream-race", at="racy"):
        x.mul_(2)
        torch.empty(1, device="cuda")
        with torch.cuda.stream(side):
            x.sum()  # <- racy
