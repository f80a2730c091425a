import cupy as cp
import pytest
from rotate import is_right

stops = cp.RawModule(
    code=r"""
extern "C" __global__ void hang() {
  if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");
  else asm volatile("bar.sync 2, 64;");
}
extern "C" __global__ void unknown() {
  unsigned count;
  asm volatile("mov.u32 %0, %%pm0;" : "=r"(count));
}
"""
)


def test_race():
    assert is_right()


def test_mended():
    assert is_right(waits=1)


def test_the_same_race_again():
    assert is_right()


@pytest.mark.xfail
def test_race_that_expects_to_fail():
    assert not is_right()


def test_race_and_assertion():
    assert not is_right(), "its own reason"


def test_deadlock():
    stops.get_function("hang")((1,), (64,), ())


def test_what_is_not_modelled():
    stops.get_function("unknown")((1,), (1,), ())


def test_after_the_rest():
    assert is_right(waits=1)
