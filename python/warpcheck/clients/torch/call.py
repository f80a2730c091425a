"""One call of an operator of PyTorch's: its tensors are read from the device, and its results written there.

Both are work in the current stream. Where an input has undefined elements, the operator is run again with other values
in their place, and the elements of its results that change are undefined. That needs no rule for any operator: a sum
is undefined, and `torch.where` drops what it does not choose.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from warpcheck import device
from warpcheck.clients.torch import cpu, mirror
from warpcheck.clients.torch.mirror import Mirror

# They set every element of their first argument, and so do not read it.
OVERWRITING = {
    *("copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_"),
    *("bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_", "random_", "uniform_"),
}
# They only move elements, which may be padding that nobody looks at.
MOVING = re.compile(r"copy|cat|index|gather|scatter|where|masked|flip|roll|take|put|pad|tri[lu]|embedding")
# For floats and for integers. Those may be indices or sizes, so they are small.
TRIAL_VALUES = [(float("nan"), 0), (240.0, 1), (-240.0, 1)]
POINTWISE_TRIAL_VALUES = [(float("nan"), 0), (240.0, 1), (-240.0, 126)]


class Operator:
    """What is the same in all calls."""

    def __init__(self, name: str) -> None:
        base, _, overload = name.partition(".")
        self.name = f"aten::{base}"
        self.overload = getattr(getattr(torch.ops.aten, base), overload or "default")
        arguments = self.overload._schema.arguments
        self.names = [argument.name for argument in arguments]
        self.written = {it.name for it in arguments if it.alias_info is not None and it.alias_info.is_write}
        self.unread = {it.name for it in arguments if it.is_out} | ({"self"} if base in OVERWRITING else set())
        tags = self.overload.tags
        self.computes = not MOVING.search(base)
        self.is_pointwise = torch.Tag.pointwise in tags
        self.is_random = torch.Tag.nondeterministic_seeded in tags or "generator" in self.names
        # On a GPU the host waits for these. Indexing has the tag too, but waits only for a mask.
        self.is_awaited = torch.Tag.data_dependent_output in tags or torch.Tag.dynamic_output_shape in tags
        self.is_indexing = base == "index"
        # Beside tensors on the device, others may take indices or lengths on the CPU.
        self.needs_one_device = self.is_pointwise or base in ("mm", "bmm", "addmm", "cat")


operator_named = functools.cache(Operator)


class Call:
    def __init__(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.operator = operator
        self.positional = len(args)
        self.arguments = dict(zip(operator.names, args)) | kwargs
        self.mirrors: dict[int, Mirror] = {}
        self.inputs: list[Mirror] = []
        self.outputs: list[Mirror] = []
        for name, value in self.arguments.items():
            for tensor in _tensors(value):
                self.add(name, tensor)
        self.seed = cpu.next_seed(self.arguments.get("generator")) if operator.is_random else None

    def add(self, name: str, tensor: torch.Tensor) -> None:
        if not tensor.is_cuda:
            if self.operator.needs_one_device and tensor.numel() > 0 and tensor.dim() > 0:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
                )
            return
        copy = self.mirrors.get(id(tensor)) or self.mirrors.setdefault(id(tensor), Mirror(tensor))
        if name not in self.operator.unread and copy not in self.inputs:
            self.inputs.append(copy)
        # Batch normalisation updates these, although its schema does not say so.
        is_written = name in self.operator.written or (name.startswith("running_") and self.is_training())
        if is_written and copy not in self.outputs:
            self.outputs.append(copy)

    def is_training(self) -> bool:
        return bool(self.arguments.get("training")) and "backward" not in self.operator.name

    def run(self) -> Any:
        device.leave_out("PyTorch's own operators, which ran on its CPU kernels")
        mirror.read(self.operator.name, self.inputs, self.operator.computes)
        doubtful = [copy for copy in self.inputs if copy.undefined is not None]
        # Memory that nothing wrote has the lowest cause, and is the only one with no line to show.
        cause = max((copy.cause for copy in doubtful), default=0)
        trials = list(self.trials()) if doubtful else []
        result, views = self.compute(lambda copy: copy.packed)

        written = [self.resized(copy, views[copy]) for copy in self.outputs]
        originals = {id(views[copy]): copy.tensor for copy in self.outputs}
        for tensor in self.new_tensors(result, views):
            written.append(_allocate(tensor))
            originals[id(tensor)] = written[-1].tensor
        for copy in written:
            copy.undefined, copy.cause = None, cause
        if trials:
            self.spread_doubt(doubtful, written, self.outcome(result, views), trials)
        mirror.write(self.operator.name, written)
        if self.is_awaited():
            torch.cuda.current_stream().synchronize()
        return _map(lambda tensor: originals.get(id(tensor), tensor), result)

    def compute(self, contents: Callable[[Mirror], torch.Tensor]) -> tuple[Any, dict[Mirror, torch.Tensor]]:
        """Returns the result, and the tensor that stood for each of the device's."""
        views = {copy: copy.view(contents(copy)) for copy in self.mirrors.values()}
        values = {
            name: _map(lambda tensor: views[self.mirrors[id(tensor)]] if tensor.is_cuda else tensor, value)
            for name, value in self.arguments.items()
        }
        values.update({name: value for name, value in (("device", "cpu"), ("generator", None)) if name in values})
        args = [values.pop(name) for name in self.operator.names[: self.positional]]
        return cpu.run(self.operator.overload, args, values, self.seed), views

    def new_tensors(self, result: Any, views: dict[Mirror, torch.Tensor]) -> list[torch.Tensor]:
        known = {id(views[copy]) for copy in self.outputs}
        known.update(id(tensor) for name in self.operator.written for tensor in _tensors(self.arguments.get(name)))
        return [tensor for tensor in _tensors(result) if id(tensor) not in known]

    def outcome(self, result: Any, views: dict[Mirror, torch.Tensor]) -> tuple[list[torch.Tensor], Any]:
        """The tensors that are to be written, and what the host learns: shapes and numbers."""
        tensors = [views[copy] for copy in self.outputs] + self.new_tensors(result, views)
        return tensors, ([tensor.shape for tensor in tensors], repr(_map(lambda _: None, result)))

    def trials(self) -> Iterator[tuple[list[torch.Tensor], Any]]:
        for values in POINTWISE_TRIAL_VALUES if self.operator.is_pointwise else TRIAL_VALUES:
            try:
                yield self.outcome(*self.compute(functools.partial(_with_other_values, values)))
            except (RuntimeError, IndexError):
                continue

    def spread_doubt(self, doubtful: list[Mirror], written: list[Mirror], outcome: Any, trials: list[Any]) -> None:
        tensors, told = outcome
        if any(also_told != told for _, also_told in trials):
            # The undefined values have reached the host, and the device is to judge that.
            for copy in doubtful:
                copy.tensor.cpu()
            return
        for index, copy in enumerate(written):
            changes = [_bytes(others[index]) != _bytes(tensors[index]) for others, _ in trials]
            if copy.tensor.numel():
                copy.undefined = copy.empty(torch.bool).copy_(torch.stack(changes).any(0).any(-1))

    def resized(self, copy: Mirror, view: torch.Tensor) -> Mirror:
        """An operator gives an `out` argument the shape that it needs."""
        if view.shape == copy.tensor.shape:
            return copy
        fresh = Mirror(copy.tensor.resize_(view.shape))
        fresh.packed.copy_(view)
        return fresh

    def is_awaited(self) -> bool:
        if self.operator.is_indexing:
            return any(index.dtype == torch.bool and index.is_cuda for index in _tensors(self.arguments["indices"]))
        return self.operator.is_awaited


def _allocate(result: torch.Tensor) -> Mirror:
    """A tensor on the device for a result, with its axes in the same order."""
    if result.layout != torch.strided:
        raise device.refuse(
            f"the program makes a tensor of layout `{result.layout}` on the GPU, and warpcheck models only dense ones",
            "keep sparse tensors on the CPU, or leave out the test that needs them",
        )
    copy = Mirror(torch.empty_like(result, device="cuda"))
    copy.packed.copy_(result)
    return copy


def _with_other_values(values: tuple[float, int], copy: Mirror) -> torch.Tensor:
    packed = copy.packed.clone()
    if copy.undefined is None:
        return packed
    value = values[0] if packed.is_floating_point() or packed.is_complex() else values[1]
    return torch.where(copy.undefined, torch.tensor(value, device="cpu").to(packed.dtype), packed)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """With one more axis, for the bytes of each element."""
    flat = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor).view(-1)
    return flat.view(torch.uint8).view(*tensor.shape, tensor.element_size())


def _tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _map(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(_map(change, item) for item in value)
    return change(value) if isinstance(value, torch.Tensor) else value
