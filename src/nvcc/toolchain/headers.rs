//! Says where to get a CUDA header that a compiler could not find.

use std::path::Path;

use super::Part;

/// How the names of headers start, and the conda package that has them. The pinned toolchain has all of these.
const PINNED: [(&str, &str); 11] = [
    ("cublas", "libcublas-dev"),
    ("curand", "libcurand-dev"),
    ("cufft", "libcufft-dev"),
    ("cusparse", "libcusparse-dev"),
    ("cusolver", "libcusolver-dev"),
    ("nvtx3/", "cuda-nvtx-dev"),
    ("nvToolsExt", "cuda-nvtx-dev"),
    ("cudaProfiler.h", "cuda-profiler-api"),
    ("nvml.h", "cuda-nvml-dev"),
    ("nvrtc.h", "cuda-nvrtc-dev"),
    ("nvJitLink.h", "libnvjitlink-dev"),
];

/// The same for those that it lacks, with what they are part of.
const OTHERS: [(&str, &str); 13] = [
    ("helper_", "the `Common` folder of NVIDIA's cuda-samples"),
    ("cutil", "the samples of CUDA 4"),
    ("cudnn", "cuDNN (the conda package `libcudnn-dev`)"),
    ("nccl", "NCCL (the conda package `nccl`)"),
    ("npp", "NPP (the conda package `libnpp-dev`)"),
    ("nvjpeg", "nvJPEG (the conda package `libnvjpeg-dev`)"),
    ("cupti", "CUPTI (the conda package `cuda-cupti-dev`)"),
    ("cufile", "cuFile (the conda package `libcufile-dev`)"),
    ("cutensor", "cuTENSOR"),
    ("nvshmem", "NVSHMEM"),
    ("cutlass/", "CUTLASS"),
    ("cute/", "CUTLASS"),
    ("optix", "the OptiX SDK"),
];

pub const UPGRADE: &str = "the toolchain in your cache lacks the headers of CUDA's libraries; add them with\n\
                           warpcheck toolchain install";

/// Whether `nvcc` is the pinned one as release 0.1.0 installed it.
pub fn are_lacking(nvcc: &Path) -> bool {
    let real = |nvcc: &Path| nvcc.canonicalize().ok();
    super::pinned().is_ok_and(|pinned| pinned.is_some_and(|pinned| real(&pinned) == real(nvcc)))
        && Part::Headers.is_installed().is_ok_and(|is_installed| !is_installed)
}

/// `log` is what `nvcc` printed.
pub fn remedy(log: &str, nvcc: &Path) -> Option<String> {
    let missing = |line: &'_ str| Some(line.split_once("fatal error: ")?.1.split_once(": ")?.0.to_owned());
    let header = log.lines().find_map(missing)?;
    let source =
        |table: &[(&str, &'static str)]| table.iter().find(|(start, _)| header.starts_with(start)).map(|it| it.1);
    match source(&PINNED) {
        Some(_) if are_lacking(nvcc) => Some(UPGRADE.into()),
        Some(package) => Some(format!(
            "your CUDA toolkit lacks `{header}`: add the conda package `{package}` or its like. Or take nvcc off PATH, \
             unset CUDA_HOME, and use a toolchain that has it:\nwarpcheck toolchain install"
        )),
        None => source(&OTHERS).map(|source| {
            format!("`{header}` is part of {source}: get that, and name its folder with `-I` or in CPLUS_INCLUDE_PATH")
        }),
    }
}
