//! The rest of the runtime, and the ways into NVIDIA's libraries. Each ends the run, by name.

use std::ffi::c_char;

use super::enter;
use crate::channel;
use crate::foreign::Ptr;
use crate::thread::Export;

pub fn refuse(name: &'static str, what: &str, help: &str) -> ! {
    enter(Export::named(name));
    channel::refuse(format!("`{}` is not supported: warpcheck does not model {what}", Export::current().name()), help)
}

/// The stubs that warpcheck supplies for NVIDIA's libraries end here.
#[unsafe(no_mangle)]
extern "C" fn warpcheckRefuse(name: Ptr<c_char>, library: Ptr<c_char>) -> ! {
    let [name, library] = [name, library].map(|text| text.text().unwrap_or_default());
    refuse(name.leak(), &library, "check a test that launches your own kernels without it")
}

refuse! {
    "graphics or external resources",
    "run the program in a mode that draws nothing, if it has one":
        cudaDestroyExternalMemory cudaDestroyExternalSemaphore cudaDeviceFlushGPUDirectRDMAWrites
        cudaDeviceGetNvSciSyncAttributes cudaEGLStreamConsumerAcquireFrame cudaEGLStreamConsumerConnect
        cudaEGLStreamConsumerConnectWithFlags cudaEGLStreamConsumerDisconnect cudaEGLStreamConsumerReleaseFrame
        cudaEGLStreamProducerConnect cudaEGLStreamProducerDisconnect cudaEGLStreamProducerPresentFrame
        cudaEGLStreamProducerReturnFrame cudaEventCreateFromEGLSync cudaExternalMemoryGetMappedBuffer
        cudaExternalMemoryGetMappedMipmappedArray cudaGLGetDevices cudaGLMapBufferObject cudaGLMapBufferObjectAsync
        cudaGLRegisterBufferObject cudaGLSetBufferObjectMapFlags cudaGLSetGLDevice cudaGLUnmapBufferObject
        cudaGLUnmapBufferObjectAsync cudaGLUnregisterBufferObject cudaGraphAddExternalSemaphoresSignalNode
        cudaGraphAddExternalSemaphoresWaitNode cudaGraphExecExternalSemaphoresSignalNodeSetParams
        cudaGraphExecExternalSemaphoresWaitNodeSetParams cudaGraphExternalSemaphoresSignalNodeGetParams
        cudaGraphExternalSemaphoresSignalNodeSetParams cudaGraphExternalSemaphoresWaitNodeGetParams
        cudaGraphExternalSemaphoresWaitNodeSetParams cudaGraphicsEGLRegisterImage cudaGraphicsGLRegisterBuffer
        cudaGraphicsGLRegisterImage cudaGraphicsMapResources cudaGraphicsResourceGetMappedEglFrame
        cudaGraphicsResourceGetMappedMipmappedArray cudaGraphicsResourceGetMappedPointer
        cudaGraphicsResourceSetMapFlags cudaGraphicsSubResourceGetMappedArray cudaGraphicsUnmapResources
        cudaGraphicsUnregisterResource cudaGraphicsVDPAURegisterOutputSurface cudaGraphicsVDPAURegisterVideoSurface
        cudaImportExternalMemory cudaImportExternalSemaphore cudaSignalExternalSemaphoresAsync
        cudaSignalExternalSemaphoresAsync_ptsz cudaSignalExternalSemaphoresAsync_v2
        cudaSignalExternalSemaphoresAsync_v2_ptsz cudaVDPAUGetDevice cudaVDPAUSetVDPAUDevice
        cudaWaitExternalSemaphoresAsync cudaWaitExternalSemaphoresAsync_ptsz cudaWaitExternalSemaphoresAsync_v2
        cudaWaitExternalSemaphoresAsync_v2_ptsz;

    "CUDA arrays or surfaces",
    "read the data through a pointer, or check a test that uses none":
        cudaArrayGetInfo cudaArrayGetMemoryRequirements cudaArrayGetPlane cudaArrayGetSparseProperties
        cudaCreateSurfaceObject cudaDestroySurfaceObject
        cudaFreeArray cudaFreeMipmappedArray
        cudaGetChannelDesc cudaGetMipmappedArrayLevel cudaGetSurfaceObjectResourceDesc
        cudaGetTextureObjectResourceViewDesc
        cudaMalloc3DArray cudaMallocArray cudaMallocMipmappedArray cudaMemcpy2DArrayToArray
        cudaMemcpy2DArrayToArray_ptds cudaMemcpy2DFromArray cudaMemcpy2DFromArrayAsync cudaMemcpy2DFromArrayAsync_ptsz
        cudaMemcpy2DFromArray_ptds cudaMemcpy2DToArray cudaMemcpy2DToArrayAsync cudaMemcpy2DToArrayAsync_ptsz
        cudaMemcpy2DToArray_ptds cudaMemcpyArrayToArray cudaMemcpyArrayToArray_ptds cudaMemcpyFromArray
        cudaMemcpyFromArrayAsync cudaMemcpyFromArrayAsync_ptsz cudaMemcpyFromArray_ptds cudaMemcpyToArray
        cudaMemcpyToArrayAsync cudaMemcpyToArrayAsync_ptsz cudaMemcpyToArray_ptds
        cudaMipmappedArrayGetMemoryRequirements cudaMipmappedArrayGetSparseProperties;

    "several devices or memory shared between processes",
    "check a test that uses one device in one process":
        cudaDeviceGetP2PAtomicCapabilities cudaIpcCloseMemHandle cudaIpcGetEventHandle cudaIpcGetMemHandle
        cudaIpcOpenEventHandle cudaIpcOpenMemHandle cudaLaunchCooperativeKernelMultiDevice cudaMemPoolExportPointer
        cudaMemPoolExportToShareableHandle cudaMemPoolImportFromShareableHandle cudaMemPoolImportPointer;

    "batched copies and hints",
    "make one call for each range":
        cudaMemDiscardAndPrefetchBatchAsync cudaMemDiscardAndPrefetchBatchAsync_ptsz cudaMemDiscardBatchAsync
        cudaMemDiscardBatchAsync_ptsz cudaMemPrefetchBatchAsync cudaMemPrefetchBatchAsync_ptsz cudaMemcpy3DBatchAsync
        cudaMemcpy3DBatchAsync_ptsz cudaMemcpyBatchAsync cudaMemcpyBatchAsync_ptsz;

    "this part of the runtime",
    "check a test or a path of the program that does not call it":
        __cudaGetProcAddress __cudaRegisterHostVar __cudaRegisterUnifiedTable cudaDeviceGetHostAtomicCapabilities
        cudaGetExportTable cudaLibraryGetUnifiedFunction
        cudaDeviceRegisterAsyncNotification cudaDeviceUnregisterAsyncNotification
        cudaGraphConditionalHandleCreate cudaGraphDebugDotPrint cudaGraphKernelNodeCopyAttributes
        cudaGraphKernelNodeGetAttribute cudaGraphKernelNodeSetAttribute
        cudaGraphReleaseUserObject cudaGraphRetainUserObject cudaLogsCurrent cudaLogsDumpToFile cudaLogsDumpToMemory
        cudaMemGetDefaultMemPool cudaMemGetMemPool
        cudaMemRangeGetAttribute cudaMemRangeGetAttributes cudaMemSetMemPool cudaSetDoubleForDevice
        cudaSetDoubleForHost cudaUserObjectCreate cudaUserObjectRelease cudaUserObjectRetain;

    "cuFFT",
    "check a test that launches your own kernels without it":
        cufftCreate cufftPlan1d cufftPlan2d cufftPlan3d cufftPlanMany;

    "cuSPARSE",
    "check a test that launches your own kernels without it":
        cusparseCreate cusparseLtInit;

    "cuSOLVER",
    "check a test that launches your own kernels without it":
        cusolverDnCreate cusolverSpCreate cusolverRfCreate cusolverMgCreate;

    "cuDNN",
    "check a test that launches your own kernels without it":
        cudnnCreate;

    "NCCL",
    "check a test that launches your own kernels without it":
        ncclGetUniqueId ncclCommInitAll ncclCommInitRank;
}
