"""Each client's suite in `programs` says what is to be found in it, and the plugin fails a test for anything else."""

import pytest

SUITES = {
    "extensions": "cuda13",
    "torch": "cuda13",
    "triton": "cuda13",
    "inductor": "cuda13",
    "numba": "cuda12",
    "cupy": "cuda12",
    "pycuda": "cuda12",
    "cuda_core": "cuda12",
}


@pytest.mark.parametrize("client", SUITES)
def test_suite(project, client):
    # The environment of CUDA 13 has no wheel, as after `cargo install`.
    pytest_ = ["python", "-m", "pytest", "--warpcheck", "--junitxml=junit.xml", f"suite_{client}.py"]
    _, output = project.run("warpcheck", "check", "--no-rerun", "--", *pytest_, env=SUITES[client])
    results = project.results()
    assert results
    assert results == dict.fromkeys(results)
    assert "kernels that never ran" not in output or client == "extensions"
    # The suite of PyTorch itself launches no kernel, so its report has nothing to qualify.
    assert ("PyTorch's own operators" in output) == (client in ("extensions", "triton", "inductor"))
    # No client has written to a cache of its own.
    assert [path for path in project.home.rglob("*") if path.is_file()] == []
