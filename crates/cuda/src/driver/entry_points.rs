//! Looking functions up by name. Clients ask for hundreds that they never call, so only a call is ever refused.

use std::ffi::{CString, c_char};

use device::{Code, Result, require};

use super::VERSION;
use crate::foreign::Ptr;
use crate::loader::{self, unseen};
use crate::runtime::refused::refuse;
use crate::runtime::version::Version;
use crate::thread::Export;

// Of `CUdriverProcAddress_flags` and `CUdriverProcAddressQueryResult`, which the runtime's equal.
const DEFAULT_STREAM: u64 = 0;
const PER_THREAD_STREAM: u64 = 2;
const FOUND: u32 = 0;
const NOT_FOUND: u32 = 1;

/// The release in which a form of a function came, for those that came after look-ups did.
const LATER_FORMS: [(&str, i32); 31] = [
    ("cuCtxCreate_v3", 11040),
    ("cuCtxCreate_v4", 12050),
    ("cuCtxGetDevice_v2", 13000),
    ("cuCtxSynchronize_v2", 13000),
    ("cuDeviceGetUuid_v2", 11040),
    ("cuEventElapsedTime_v2", 12080),
    ("cuGetProcAddress_v2", 12000),
    ("cuGraphAddDependencies_v2", 12030),
    ("cuGraphAddKernelNode_v2", 12000),
    ("cuGraphAddNode_v2", 12030),
    ("cuGraphExecKernelNodeSetParams_v2", 12000),
    ("cuGraphExecUpdate_v2", 12000),
    ("cuGraphGetEdges_v2", 12030),
    ("cuGraphKernelNodeGetParams_v2", 12000),
    ("cuGraphKernelNodeSetParams_v2", 12000),
    ("cuGraphNodeGetDependencies_v2", 12030),
    ("cuGraphNodeGetDependentNodes_v2", 12030),
    ("cuGraphRemoveDependencies_v2", 12030),
    ("cuMemAdvise_v2", 12020),
    ("cuMemPrefetchAsync_v2", 12020),
    ("cuMemcpy3DBatchAsync_v2", 13000),
    ("cuMemcpyBatchAsync_v2", 13000),
    ("cuStreamBatchMemOp_v2", 11070),
    ("cuStreamGetCaptureInfo_v2", 11030),
    ("cuStreamGetCaptureInfo_v3", 12030),
    ("cuStreamGetCtx_v2", 12050),
    ("cuStreamUpdateCaptureDependencies_v2", 12030),
    ("cuStreamWaitValue32_v2", 11070),
    ("cuStreamWaitValue64_v2", 11070),
    ("cuStreamWriteValue32_v2", 11070),
    ("cuStreamWriteValue64_v2", 11070),
];

/// The newest form of the function that a program built for `version` knows.
fn find(name: &str, version: i32, is_per_thread: bool) -> Option<usize> {
    matches!(name.as_bytes(), [b'c', b'u', b'A'..=b'Z', ..]).then_some(())?;
    let is_known = |form: &String| LATER_FORMS.iter().all(|(later, release)| later != form || *release <= version);
    let forms = ["_v4", "_v3", "_v2", ""].into_iter().map(|suffix| format!("{name}{suffix}")).filter(is_known);
    let twins: &[&str] = if is_per_thread { &["_ptsz", "_ptds", ""] } else { &[""] };
    let mut symbols = forms.flat_map(|form| twins.iter().map(move |twin| format!("{form}{twin}")));
    let own = symbols.find_map(|symbol| loader::own_function(&CString::new(symbol).ok()?));
    // We know every name up to our own version. A later one may be real.
    own.or_else(|| loader::function_that_calls(refuse_later_function, (version > VERSION).then_some(name)?.into()))
}

extern "C" fn refuse_later_function(name: &'static String) -> ! {
    refuse(name, "the driver API after CUDA 13.0", "check a test or a path of the program that does not call it")
}

/// Returns whether it was found.
fn look_up(name: Ptr<c_char>, result: Ptr<usize>, version: i32, flags: u64, status: Ptr<u32>) -> Result<bool> {
    require(flags <= PER_THREAD_STREAM, Code::InvalidValue)?;
    let is_per_thread = flags == PER_THREAD_STREAM || flags == DEFAULT_STREAM && Export::current().is_per_thread();
    let function = find(&name.text()?, version, is_per_thread);
    result.set(function.unwrap_or(0))?;
    status.offer(if function.is_some() { FOUND } else { NOT_FOUND })?;
    Ok(function.is_some())
}

export! {
    fn cuGetProcAddress(name: Ptr<c_char>, result: Ptr<usize>, version: i32, flags: u64) {
        require(look_up(name, result, version, flags, Ptr::NULL)?, Code::NotFound)
    }

    fn cuGetProcAddress_v2 | cuGetProcAddress_v2_ptsz(
        name: Ptr<c_char>, result: Ptr<usize>, version: i32, flags: u64, status: Ptr<u32>
    ) {
        look_up(name, result, version, flags, status).map(drop)
    }

    /// Only CUDA 12 has it.
    fn cudaGetDriverEntryPoint | cudaGetDriverEntryPoint_ptsz(
        name: Ptr<c_char>, result: Ptr<usize>, flags: u64, status: Ptr<u32>
    ) {
        look_up(name, result, Version::Cuda12.number(), flags, status).map(drop)
    }

    fn cudaGetDriverEntryPointByVersion | cudaGetDriverEntryPointByVersion_ptsz(
        name: Ptr<c_char>, result: Ptr<usize>, version: i32, flags: u64, status: Ptr<u32>
    ) {
        look_up(name, result, version, flags, status).map(drop)
    }

    /// The tables are undocumented, and we have none.
    fn cuGetExportTable(table: Ptr<usize>) {
        unseen::vet_caller()?;
        table.set(0).and(Err(Code::NotSupported.into()))
    }
}
