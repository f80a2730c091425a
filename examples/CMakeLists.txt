# The project that docs/ci.md checks. `warpcheck check -- ctest` needs nothing of it; TEST_WRAPPER gives each test a
# verdict of its own.
cmake_minimum_required(VERSION 3.20)
project(examples CUDA)
enable_testing()

set(TEST_WRAPPER "" CACHE STRING "The command that each test runs under, such as warpcheck;check;--")

foreach(name reduce reduce_mended)
  add_executable(${name} ${name}.cu)
  add_test(NAME ${name} COMMAND ${TEST_WRAPPER} $<TARGET_FILE:${name}>)
endforeach()
