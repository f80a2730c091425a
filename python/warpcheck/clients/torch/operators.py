"""Puts a kernel of ours in the place of each CUDA kernel of PyTorch's own operators.

That is done in the dispatcher, below autograd and autocast. So it holds for every thread, for calls from C++, and for
the code that `torch.compile` writes.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo import eval_frame

from warpcheck import frames
from warpcheck.clients.torch.call import Call, operator_named
from warpcheck.clients.torch.unfused import UNFUSED

# They only allocate, or change how memory is viewed.
KEPT = {
    "_efficientzerotensor",
    "_nested_view_from_buffer",
    "_reshape_alias",
    "as_strided",
    "empty",
    "empty_strided",
    "is_set_to",
    "record_stream",
    "resize_",
    "set_",
    "unfold",
    "view",
    "view_as_complex",
    "view_as_real",
}
# They have one kernel for all devices, which picks a CUDA kernel or a library without asking the dispatcher.
COMPOSITE = ["convolution", "_convolution"]

# The registrations last for as long as this does.
_library = torch._C._dispatch_library("IMPL", "aten", "", __file__, 0)


def register() -> None:
    listed = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    names = [name.removeprefix("aten::") for name in listed if name.startswith("aten::")]
    kernels = {name: _kernel(name) for name in names + COMPOSITE if name.partition(".")[0] not in KEPT}
    kernels.update(copy_=_copy, _local_scalar_dense=_item, **UNFUSED)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, kernel in kernels.items():
            _library.impl(name, "CUDA", kernel, False)
        for name, kernel in UNFUSED.items():
            _library.impl(name, "AutogradCUDA", kernel, False)
    # `torch.compile` must not take these for the user's code.
    never = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)
    for code in {function.__code__ for function in [*kernels.values(), frames.current]}:
        eval_frame.set_code_exec_strategy(code, never)


def _kernel(name: str) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction(), torch._C._AutoDispatchBelowADInplaceOrView():
            return Call(operator_named(name), args, kwargs).run()

    return kernel


_convert = _kernel("copy_")


def _copy(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> Any:
    """PyTorch's own code serves where it calls `cudaMemcpyAsync`. It comes back here for what else it needs."""
    with torch._C.DisableTorchFunction():
        kinds = {(it.dtype, it.shape, it.is_conj(), it.is_neg()) for it in (target, source)}
        is_plain = len(kinds) == 1 and target.is_contiguous() and source.is_contiguous()
        if target.is_cuda and source.is_cuda and not is_plain:
            return _convert(target, source)
        own = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
        return torch.ops.aten.copy_.default.redispatch(own, target, source, non_blocking)


def _item(tensor: torch.Tensor) -> Any:
    """PyTorch would use pinned memory, whose mere presence makes every launch slower to check."""
    with torch._C.DisableTorchFunction():
        return tensor.cpu().item()
