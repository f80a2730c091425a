import numpy as np
import pytest
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch
from findings import finds

SOURCE = (
    'extern "C" __global__ void count(int *out) {\n'
    "  out[threadIdx.x] = threadIdx.x;\n"  # <- count
    "}\n"
)


@pytest.fixture(scope="module")
def count():
    gpu = Device()
    gpu.set_current()
    stream = gpu.create_stream()
    kernel = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{gpu.arch}")).compile("cubin").get_kernel("count")

    def run(buffer):
        launch(stream, LaunchConfig(grid=1, block=32), kernel, buffer)
        stream.sync()

    run.allocate = lambda size: gpu.allocate(size, stream=stream)
    return run


def test_a_kernel_writes_pinned_memory(count):
    buffer = LegacyPinnedMemoryResource().allocate(128)
    count(buffer)
    assert np.from_dlpack(buffer).view(np.int32).tolist() == list(range(32))


def test_an_overrun_is_found_in_the_string(count):
    with finds("out-of-bounds", "`out`", at="count"):
        count(count.allocate(124))
