"""C++ extensions that are built at run time: with warpcheck's nvcc, and in its cache."""

from __future__ import annotations

import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from warpcheck import frames, kernel_strings
from warpcheck.clients.patching import around, replace
from warpcheck.executable import builds, toolkit


def adapt(module: Any) -> None:
    # For `setup.py` under `warpcheck build`. Runtimes 12 and 13 can meet in the stand-in.
    replace(module, "_check_cuda_version", lambda *_: None)
    replace(module, "_get_build_directory", lambda name, *_, **__: _folder(name))

    @around(module, "load_inline")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        given["cuda_sources"] = [kernel_strings.prepare(source) for source in _listed(given.get("cuda_sources"))]
        return original(**given | {"build_directory": None})

    @around(module, "load")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        for file in _listed(given["sources"]):
            kernel_strings.describe_kernels(Path(file).read_text(errors="replace"))
        return original(**given | {"build_directory": None})

    @around(module, "_jit_compile")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        if given["with_cuda"] or any(map(module._is_cuda_file, given["sources"])):
            module.CUDA_HOME = toolkit()
        return original(**given)


def _listed(sources: Any) -> list[Any]:
    return [sources] if isinstance(sources, (str, os.PathLike)) else list(sources or [])


def _folder(name: str) -> str:
    """Apart for each installation of PyTorch and each caller, since projects may use one name."""
    import torch

    owner = repr((torch.__file__, torch.__version__, [file for file, _, _ in frames.current()[:1]]))
    folder = Path(builds("extensions"), hashlib.sha256(owner.encode()).hexdigest()[:16], name)
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)
