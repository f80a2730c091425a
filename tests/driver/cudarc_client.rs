//! A Rust program that uses cudarc. It is this very executable, run again under warpcheck for one of its tests.

use std::env;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

use super::{assert_race_quotes, command_with_compilers, common};

/// What stands between the kernel's write and its read.
const BARRIER: &str = "CLIENT_BARRIER";

#[test]
#[ignore = "it needs a GPU, or the test below"]
fn program() {
    let barrier = env::var(BARRIER).unwrap_or("__syncthreads();".into());
    let source = format!(
        r#"extern "C" __global__ void reverse(int *out, const int *in) {{
             __shared__ int staged[64];
             staged[threadIdx.x] = in[threadIdx.x];
             {barrier}
             out[threadIdx.x] = staged[63 - threadIdx.x];
           }}"#
    );
    let context = CudaContext::new(0).unwrap();
    let stream = context.default_stream();
    let module = context.load_module(cudarc::nvrtc::compile_ptx(source).unwrap()).unwrap();
    let kernel = module.load_function("reverse").unwrap();
    let input = stream.clone_htod(&Vec::from_iter(0..64)).unwrap();
    let mut output = stream.alloc_zeros::<i32>(64).unwrap();
    let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 };
    #[allow(unsafe_code, reason = "cudarc cannot check a kernel's parameters")]
    // SAFETY: the kernel takes these two buffers, of 64 elements each.
    unsafe { stream.launch_builder(&kernel).arg(&mut output).arg(&input).launch(shape) }.unwrap();
    assert_eq!(stream.clone_dtoh(&output).unwrap(), Vec::from_iter((0..64).rev()));
}

#[test]
fn a_cudarc_program_is_checked() {
    let check = |barrier| {
        let mut command = command_with_compilers();
        command.env(BARRIER, barrier);
        let this = env::current_exe().unwrap().display().to_string();
        common::outcome(command, "check", ["--", &this, "--ignored", "--exact", "cudarc_client::program"])
    };
    let mended = check("__syncthreads();");
    assert!(mended.status == 0 && mended.stdout.contains("1 passed"), "{mended:?}");
    assert_race_quotes(&check(""), "out[threadIdx.x] = staged[63 - threadIdx.x];");
}
