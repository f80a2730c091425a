//! Handles, and what is set on them.

use device::context::{Computation, Handle};
use device::{Code, Result, require};
use libraries::{Format, Matrix, Scalar};
use report::Event;

use super::API;
use super::arguments::host_scalar;
use crate::channel;
use crate::foreign::{Ptr, StreamHandle};
use crate::libraries::{Objects, issue};
use crate::process::context;

static HANDLES: Objects<Blas> = Objects::new();

/// What a `cublasHandle_t` stands for. Only its stream and its pointer mode change what we do.
#[derive(Clone, Copy, Default)]
pub struct Blas {
    stream: StreamHandle,
    /// Scalars and results are in device memory.
    pub has_device_pointers: bool,
    atomics_mode: i32,
    math_mode: i32,
    multiprocessors: i32,
    emulation_strategy: i32,
}

impl Blas {
    pub fn of(handle: Handle) -> Result<Blas> {
        HANDLES.with(handle, |blas| *blas)
    }

    pub fn scalar(&self, name: &'static str, format: Format, pointer: Ptr<u8>) -> Result<Scalar> {
        match self.has_device_pointers {
            true => Ok(Scalar::OnDevice(Matrix::scalar(name, format, pointer.address()))),
            false => host_scalar(name, format, pointer).map(Scalar::Given),
        }
    }

    pub fn issue(&self, computation: Computation) -> Result {
        issue(self.stream, computation)
    }

    /// Returns the computation's answer, once all before it in the stream is done.
    pub fn wait_for(&self, computation: Computation) -> Result<Vec<u8>> {
        let mut context = context()?;
        channel::send(Event::LibraryCalled);
        context.compute_and_wait(self.stream.name(), computation)
    }
}

functions! {
    fn cublasCreate_v2(handle: Ptr<Handle>) {
        context()?;
        HANDLES.add(Blas::default(), handle)
    }

    /// It waits for the device.
    fn cublasDestroy_v2(handle: Handle) {
        HANDLES.remove(handle).or(Err(Code::InvalidHandle))?;
        context()?.wait_to_free();
        Ok(())
    }

    fn cublasSetStream_v2(handle: Handle, stream: StreamHandle) {
        HANDLES.with(handle, |blas| blas.stream = stream)
    }

    fn cublasGetStream_v2(handle: Handle, stream: Ptr<StreamHandle>) {
        stream.set(Blas::of(handle)?.stream)
    }

    fn cublasSetWorkspace_v2(handle: Handle) {
        Blas::of(handle).map(drop)
    }

    fn cublasSetPointerMode_v2(handle: Handle, mode: u32) {
        require(mode <= 1, Code::InvalidValue)?;
        HANDLES.with(handle, |blas| blas.has_device_pointers = mode == 1)
    }

    fn cublasGetPointerMode_v2(handle: Handle, mode: Ptr<u32>) {
        mode.set(Blas::of(handle)?.has_device_pointers.into())
    }

    fn cublasSetAtomicsMode(handle: Handle, mode: i32) {
        require(matches!(mode, 0..=1), Code::InvalidValue)?;
        HANDLES.with(handle, |blas| blas.atomics_mode = mode)
    }

    fn cublasGetAtomicsMode(handle: Handle, mode: Ptr<i32>) {
        mode.set(Blas::of(handle)?.atomics_mode)
    }

    fn cublasSetMathMode(handle: Handle, mode: i32) {
        HANDLES.with(handle, |blas| blas.math_mode = mode)
    }

    fn cublasGetMathMode(handle: Handle, mode: Ptr<i32>) {
        mode.set(Blas::of(handle)?.math_mode)
    }

    fn cublasSetSmCountTarget(handle: Handle, count: i32) {
        require(count >= 0, Code::InvalidValue)?;
        HANDLES.with(handle, |blas| blas.multiprocessors = count)
    }

    fn cublasGetSmCountTarget(handle: Handle, count: Ptr<i32>) {
        count.set(Blas::of(handle)?.multiprocessors)
    }

    fn cublasSetEmulationStrategy(handle: Handle, strategy: i32) {
        require(matches!(strategy, 0..=2), Code::InvalidValue)?;
        HANDLES.with(handle, |blas| blas.emulation_strategy = strategy)
    }

    fn cublasGetEmulationStrategy(handle: Handle, strategy: Ptr<i32>) {
        strategy.set(Blas::of(handle)?.emulation_strategy)
    }

    /// There is no log to write.
    fn cublasLoggerConfigure | cublasSetLoggerCallback | cublasLtLoggerSetCallback | cublasLtLoggerSetFile
        | cublasLtLoggerOpenFile | cublasLtLoggerSetLevel | cublasLtLoggerSetMask | cublasLtLoggerForceDisable() {
        Ok(())
    }
}
