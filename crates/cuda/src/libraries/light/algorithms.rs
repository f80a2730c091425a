//! Handles, and the search for algorithms.

use device::context::Handle;
use device::{Code, Result, require};

use super::API;
use super::descriptors::{Algorithm, Descriptor, Layout, Matmul};
use super::matmul::Problem;
use crate::foreign::Ptr;
use crate::process::context;

/// `cublasLtMatmulHeuristicResult_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Heuristic {
    algorithm: [u64; 8],
    workspace_bytes: usize,
    status: u32,
    waves: f32,
    reserved: [i32; 4],
}

fn offer_the_algorithm(result: Ptr<Heuristic>) -> Result {
    result.set(Heuristic { waves: 1.0, ..Heuristic::default() })?;
    Descriptor::<Algorithm>::at(result.cast()).initialize(&[])
}

/// A program that asks may try something else next, so what is wrong is no finding yet.
fn vet(matmul: Descriptor<Matmul>, layouts: [Descriptor<Layout>; 4]) -> Result {
    Problem::new(matmul, layouts, [0; 4]).map(drop).map_err(|error| match error {
        device::Error::Refused(refusal) => refusal.code.into(),
        error => error,
    })
}

functions! {
    fn cublasLtCreate(handle: Ptr<Handle>) {
        context()?;
        handle.set(Handle::fresh())
    }

    /// It waits for the device.
    fn cublasLtDestroy() {
        context()?.wait_to_free();
        Ok(())
    }

    fn cublasLtMatmulAlgoGetHeuristic(
        _handle: Handle, matmul: Descriptor<Matmul>,
        a: Descriptor<Layout>, b: Descriptor<Layout>, c: Descriptor<Layout>, d: Descriptor<Layout>,
        _preference: u64, wanted: i32, results: Ptr<Heuristic>, count: Ptr<i32>
    ) {
        count.set(0)?;
        require(wanted > 0, Code::InvalidValue)?;
        vet(matmul, [a, b, c, d])?;
        offer_the_algorithm(results)?;
        count.set(1)
    }

    fn cublasLtMatmulAlgoCheck(
        _handle: Handle, matmul: Descriptor<Matmul>,
        a: Descriptor<Layout>, b: Descriptor<Layout>, c: Descriptor<Layout>, d: Descriptor<Layout>,
        _algorithm: u64, result: Ptr<Heuristic>
    ) {
        vet(matmul, [a, b, c, d])?;
        result.set(Heuristic { algorithm: result.get()?.algorithm, waves: 1.0, ..Heuristic::default() })
    }

    fn cublasLtMatmulAlgoGetIds(
        _handle: Handle, _compute: i32, _scale: i32, _a: i32, _b: i32, _c: i32, _d: i32,
        wanted: i32, ids: Ptr<i32>, count: Ptr<i32>
    ) {
        require(wanted > 0, Code::InvalidValue)?;
        ids.set(0)?;
        count.set(1)
    }

    fn cublasLtMatmulAlgoInit(
        _handle: Handle, _compute: i32, _scale: i32, _a: i32, _b: i32, _c: i32, _d: i32,
        id: i32, algorithm: Descriptor<Algorithm>
    ) {
        algorithm.initialize(&[(0, id.into())])
    }

    fn cublasLtHeuristicsCacheGetCapacity(capacity: Ptr<usize>) {
        capacity.set(0)
    }

    fn cublasLtHeuristicsCacheSetCapacity | cublasLtDisableCpuInstructionsSetMask() {
        Ok(())
    }
}
