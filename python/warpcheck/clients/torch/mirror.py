"""Copies of the device's tensors in the host's memory."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import torch

from warpcheck import device


class Mirror:
    """A tensor on the device, and one on the CPU with the same shape and the same order of axes in memory."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        strides = tensor.stride()
        # An axis that repeats one element is copied once.
        self.shape = [min(size, 1) if stride == 0 else size for size, stride in zip(tensor.shape, strides)]
        self.order = sorted(range(tensor.dim()), key=lambda axis: -strides[axis])
        self.packed = self.empty(tensor.dtype)
        # Which elements of `packed` are undefined, if any is, and the device's number for why.
        self.undefined: torch.Tensor | None = None
        self.cause = 0

    def empty(self, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_permuted(self.shape, self.order, dtype=dtype, device="cpu")

    def view(self, packed: torch.Tensor) -> torch.Tensor:
        """`packed`, or one like it, as an operator is to see it."""
        view = packed.expand(self.tensor.shape)
        view = view.conj() if self.tensor.is_conj() else view
        return torch._neg_view(view) if self.tensor.is_neg() else view

    def operand(self) -> device.Operand:
        axes: list[int] = []
        for axis in reversed(self.order):
            count, stride = self.shape[axis], self.tensor.stride(axis)
            if axes and stride == axes[-2] * axes[-1]:
                axes[-2] *= count
            elif count != 1:
                axes += [count, stride]
        return device.Operand(
            address=self.tensor.data_ptr(),
            element_bytes=self.tensor.element_size(),
            rank=len(axes) // 2,
            axes=(ctypes.c_int64 * len(axes))(*axes),
            copy=self.packed.data_ptr(),
            undefined=None if self.undefined is None else self.undefined.data_ptr(),
            cause=self.cause,
        )


def read(operator: str, mirrors: Sequence[Mirror], computes: bool) -> None:
    mirrors = [mirror for mirror in mirrors if mirror.tensor.numel()]
    for mirror in mirrors:
        mirror.undefined = mirror.empty(torch.bool)
    operands = device.read(operator, _stream(), [mirror.operand() for mirror in mirrors], computes)
    for mirror, operand in zip(mirrors, operands):
        mirror.cause = operand.cause
        mirror.undefined = mirror.undefined if operand.cause else None


def write(operator: str, mirrors: Sequence[Mirror]) -> None:
    device.write(operator, _stream(), [mirror.operand() for mirror in mirrors if mirror.tensor.numel()])


def _stream() -> int:
    return int(torch._C._cuda_getCurrentRawStream(0))
