//! A safe CUDA device: modules, allocations and launches.
