//! The C ABI of the CUDA runtime, over the safe device.
