"""Running an operator on the CPU, also where PyTorch can do that case only on a GPU."""

from __future__ import annotations

import hashlib
from typing import Any

import torch

from warpcheck import device

HALVES = (torch.float16, torch.bfloat16)
# The offset of CUDA's generator is a multiple of this.
OFFSET_STEP = 4


def next_seed(generator: torch.Generator | None) -> int:
    """Advances the device's generator, so that seeding it and restoring its state do what they do on a GPU."""
    generator = generator or torch.cuda.default_generators[0]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
    offset = generator.get_offset()
    generator.set_offset(offset + OFFSET_STEP)
    return int.from_bytes(hashlib.sha256(f"{generator.initial_seed()} {offset}".encode()).digest()[:7], "little")


def run(operator: Any, args: list[Any], kwargs: dict[str, Any], seed: int | None) -> Any:
    if seed is None:
        return _run(operator, args, kwargs)
    # Not all random operators take a generator.
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        return _run(operator, args, kwargs)
    finally:
        torch.default_generator.set_state(state)


def _run(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    packet = operator.overloadpacket
    aten = torch.ops.aten
    # Products and softmaxes that take halves and give floats.
    if operator._overloadname == "dtype" and packet in (aten.mm, aten.bmm, aten.addmm, aten.baddbmm):
        return packet(*_widened(args[:-1]), **kwargs).to(args[-1])
    if operator in (aten._softmax.default, aten._log_softmax.default) and args[2]:
        return operator(args[0].float(), args[1], False)
    if operator in (aten._softmax_backward_data.default, aten._log_softmax_backward_data.default):
        return operator(*args[:3], args[0].dtype).to(args[3])
    try:
        return operator(*args, **kwargs)
    except NotImplementedError as error:
        return _run_otherwise(operator, args, kwargs, str(error).partition("\n")[0].partition(". ")[0])


def _run_otherwise(operator: Any, args: list[Any], kwargs: dict[str, Any], reason: str) -> Any:
    from torch._decomp import decomposition_table

    halves = [it.dtype for it in args if isinstance(it, torch.Tensor) and it.dtype in HALVES]
    if not torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CPU") and operator in decomposition_table:
        return decomposition_table[operator](*args, **kwargs)
    if halves and not operator._schema.is_mutable:
        result = _run(operator, _widened(args), kwargs)
        narrowed = [it.to(halves[0]) if it.dtype == torch.float32 else it for it in _listed(result)]
        return narrowed[0] if isinstance(result, torch.Tensor) else narrowed
    # A GPU has no kernel for most types that the CPU has none for, and a test may expect just this error.
    if "not implemented for" in reason and "Float8" not in reason and "Half" not in reason:
        raise NotImplementedError(reason)
    raise device.refuse(
        f"PyTorch has no CPU kernel for `{operator.name()}`, and warpcheck cannot run its machine code\n{reason}",
        "compute this value in another way, or leave out the test that needs it",
    )


def _widened(args: list[Any]) -> list[Any]:
    return [it.float() if isinstance(it, torch.Tensor) and it.dtype in HALVES else it for it in args]


def _listed(result: Any) -> list[torch.Tensor]:
    return [result] if isinstance(result, torch.Tensor) else list(result)
