"""An adapter for each client of CUDA. Its `install` is called just before the client is first imported."""

from __future__ import annotations

from warpcheck import imports

# By the module that starts it.
ADAPTERS = {
    "cuda.bindings": "cuda_bindings",
    "cuda.core": "cuda_core",
    "cupy": "cupy",
    "numba": "numba_cuda",
    "pycuda": "pycuda",
    "torch": "torch",
    "triton": "triton",
}

# Clients that reach a GPU in ways that we cannot follow, or else fall back on the CPU without a word. Each has a module
# that only it has, and its name.
UNSERVED = {
    "warp.config": "NVIDIA Warp",
    "taichi.lang": "Taichi",
    "jax_cuda12_plugin": "JAX",
    "jax_cuda13_plugin": "JAX",
    "cutlass.base_dsl": "The CuTe DSL",
}


def watch() -> None:
    for module, adapter in ADAPTERS.items():
        _install_before(module, adapter)
    for module, name in UNSERVED.items():
        _refuse_after(module, name)


def _install_before(module: str, adapter: str) -> None:
    def install() -> None:
        from importlib import import_module

        import_module("warpcheck.device").attach()
        import_module(f"{__name__}.{adapter}").install()

    imports.before(module, install)


def _refuse_after(module: str, name: str) -> None:
    def refuse(_: object) -> None:
        from warpcheck import device

        device.no_verdict(
            f"the program uses {name}, whose kernels warpcheck cannot check",
            "leave out the tests that import it, to check the rest",
        )

    imports.after(module, refuse)
