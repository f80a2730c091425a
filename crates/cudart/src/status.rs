//! `cudaError_t`: the codes, their names and their texts.

use std::ffi::CStr;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(u32);

pub type Result<T = ()> = std::result::Result<T, Status>;

/// Fails with `status` unless `condition` holds.
pub fn require(condition: bool, status: Status) -> Result {
    if condition { Ok(()) } else { Err(status) }
}

macro_rules! statuses {
    ($($constant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $constant: Status = Status($code);)*
        }
        const RETURNED: &[(u32, &CStr, &CStr)] = &[$(($code, $name, $text)),*];
    };
}

statuses! {
    SUCCESS = 0, c"cudaSuccess", c"no error";
    INVALID_VALUE = 1, c"cudaErrorInvalidValue", c"invalid argument";
    MEMORY_ALLOCATION = 2, c"cudaErrorMemoryAllocation", c"out of memory";
    INVALID_CONFIGURATION = 9, c"cudaErrorInvalidConfiguration", c"invalid configuration argument";
    INVALID_PITCH_VALUE = 12, c"cudaErrorInvalidPitchValue", c"invalid pitch argument";
    INVALID_SYMBOL = 13, c"cudaErrorInvalidSymbol", c"invalid device symbol";
    INVALID_CHANNEL_DESCRIPTOR = 20, c"cudaErrorInvalidChannelDescriptor", c"invalid channel descriptor";
    INVALID_MEMCPY_DIRECTION = 21, c"cudaErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy";
    INVALID_NORM_SETTING = 27, c"cudaErrorInvalidNormSetting", c"this format cannot be read as a normalized float";
    DEVICES_UNAVAILABLE = 46, c"cudaErrorDevicesUnavailable", c"the device is unavailable";
    MISSING_CONFIGURATION = 52, c"cudaErrorMissingConfiguration", c"the launch is not configured";
    INVALID_DEVICE_FUNCTION = 98, c"cudaErrorInvalidDeviceFunction", c"invalid device function";
    INVALID_DEVICE = 101, c"cudaErrorInvalidDevice", c"invalid device ordinal";
    UNSUPPORTED_LIMIT = 215, c"cudaErrorUnsupportedLimit", c"the limit is not supported";
    INVALID_RESOURCE_HANDLE = 400, c"cudaErrorInvalidResourceHandle", c"invalid resource handle";
    ILLEGAL_STATE = 401, c"cudaErrorIllegalState", c"not possible in the present state";
    PEER_ACCESS_NOT_ENABLED = 705, c"cudaErrorPeerAccessNotEnabled", c"peer access has not been enabled";
    ASSERT = 710, c"cudaErrorAssert", c"device-side assert triggered";
    ALREADY_REGISTERED = 712, c"cudaErrorHostMemoryAlreadyRegistered", c"the memory range is already registered";
    NOT_REGISTERED = 713, c"cudaErrorHostMemoryNotRegistered", c"the memory range is not registered";
    LAUNCH_FAILURE = 719, c"cudaErrorLaunchFailure", c"unspecified launch failure";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, c"cudaErrorCooperativeLaunchTooLarge", c"the cooperative launch is too large";
    NOT_SUPPORTED = 801, c"cudaErrorNotSupported", c"operation not supported";
    CAPTURE_UNSUPPORTED = 900, c"cudaErrorStreamCaptureUnsupported", c"not permitted during a capture";
    CAPTURE_INVALIDATED = 901, c"cudaErrorStreamCaptureInvalidated", c"the capture was invalidated by an earlier error";
    CAPTURE_MERGE = 902, c"cudaErrorStreamCaptureMerge", c"separate captures cannot be merged";
    CAPTURE_UNMATCHED = 903, c"cudaErrorStreamCaptureUnmatched", c"the capture began in another stream";
    CAPTURE_UNJOINED = 904, c"cudaErrorStreamCaptureUnjoined", c"capturing stream has unjoined work";
    CAPTURE_ISOLATION = 905, c"cudaErrorStreamCaptureIsolation", c"a capture cannot wait for uncaptured work";
    CAPTURE_IMPLICIT = 906, c"cudaErrorStreamCaptureImplicit", c"the legacy stream cannot wait for a capture";
    CAPTURED_EVENT = 907, c"cudaErrorCapturedEvent", c"the event was recorded during a capture";
    CAPTURE_WRONG_THREAD = 908, c"cudaErrorStreamCaptureWrongThread", c"the capture began in another thread";
    GRAPH_EXEC_UPDATE_FAILURE = 910, c"cudaErrorGraphExecUpdateFailure", c"the instantiated graph cannot be updated so";
}

/// Codes that this runtime never returns, but that a program may ask about.
#[rustfmt::skip]
const OTHERS: &[(u32, &CStr)] = &[
    (3, c"cudaErrorInitializationError"), (4, c"cudaErrorCudartUnloading"), (5, c"cudaErrorProfilerDisabled"),
    (6, c"cudaErrorProfilerNotInitialized"), (7, c"cudaErrorProfilerAlreadyStarted"),
    (8, c"cudaErrorProfilerAlreadyStopped"), (16, c"cudaErrorInvalidHostPointer"),
    (17, c"cudaErrorInvalidDevicePointer"), (18, c"cudaErrorInvalidTexture"), (19, c"cudaErrorInvalidTextureBinding"),
    (22, c"cudaErrorAddressOfConstant"),
    (23, c"cudaErrorTextureFetchFailed"), (24, c"cudaErrorTextureNotBound"), (25, c"cudaErrorSynchronizationError"),
    (26, c"cudaErrorInvalidFilterSetting"),
    (28, c"cudaErrorMixedDeviceExecution"), (31, c"cudaErrorNotYetImplemented"), (32, c"cudaErrorMemoryValueTooLarge"),
    (34, c"cudaErrorStubLibrary"), (35, c"cudaErrorInsufficientDriver"), (36, c"cudaErrorCallRequiresNewerDriver"),
    (37, c"cudaErrorInvalidSurface"), (43, c"cudaErrorDuplicateVariableName"), (44, c"cudaErrorDuplicateTextureName"),
    (45, c"cudaErrorDuplicateSurfaceName"), (49, c"cudaErrorIncompatibleDriverContext"),
    (53, c"cudaErrorPriorLaunchFailure"), (65, c"cudaErrorLaunchMaxDepthExceeded"),
    (66, c"cudaErrorLaunchFileScopedTex"), (67, c"cudaErrorLaunchFileScopedSurf"), (68, c"cudaErrorSyncDepthExceeded"),
    (69, c"cudaErrorLaunchPendingCountExceeded"), (100, c"cudaErrorNoDevice"), (102, c"cudaErrorDeviceNotLicensed"),
    (103, c"cudaErrorSoftwareValidityNotEstablished"), (127, c"cudaErrorStartupFailure"),
    (200, c"cudaErrorInvalidKernelImage"), (201, c"cudaErrorDeviceUninitialized"),
    (205, c"cudaErrorMapBufferObjectFailed"), (206, c"cudaErrorUnmapBufferObjectFailed"),
    (207, c"cudaErrorArrayIsMapped"), (208, c"cudaErrorAlreadyMapped"), (209, c"cudaErrorNoKernelImageForDevice"),
    (210, c"cudaErrorAlreadyAcquired"), (211, c"cudaErrorNotMapped"), (212, c"cudaErrorNotMappedAsArray"),
    (213, c"cudaErrorNotMappedAsPointer"), (214, c"cudaErrorECCUncorrectable"), (216, c"cudaErrorDeviceAlreadyInUse"),
    (217, c"cudaErrorPeerAccessUnsupported"), (218, c"cudaErrorInvalidPtx"), (219, c"cudaErrorInvalidGraphicsContext"),
    (220, c"cudaErrorNvlinkUncorrectable"), (221, c"cudaErrorJitCompilerNotFound"),
    (222, c"cudaErrorUnsupportedPtxVersion"), (223, c"cudaErrorJitCompilationDisabled"),
    (224, c"cudaErrorUnsupportedExecAffinity"), (225, c"cudaErrorUnsupportedDevSideSync"),
    (226, c"cudaErrorContained"), (300, c"cudaErrorInvalidSource"), (301, c"cudaErrorFileNotFound"),
    (302, c"cudaErrorSharedObjectSymbolNotFound"), (303, c"cudaErrorSharedObjectInitFailed"),
    (304, c"cudaErrorOperatingSystem"), (402, c"cudaErrorLossyQuery"), (500, c"cudaErrorSymbolNotFound"), (600, c"cudaErrorNotReady"),
    (700, c"cudaErrorIllegalAddress"), (701, c"cudaErrorLaunchOutOfResources"), (702, c"cudaErrorLaunchTimeout"),
    (703, c"cudaErrorLaunchIncompatibleTexturing"), (704, c"cudaErrorPeerAccessAlreadyEnabled"),
    (708, c"cudaErrorSetOnActiveProcess"), (709, c"cudaErrorContextIsDestroyed"), (711, c"cudaErrorTooManyPeers"),
    (714, c"cudaErrorHardwareStackError"), (715, c"cudaErrorIllegalInstruction"), (716, c"cudaErrorMisalignedAddress"),
    (717, c"cudaErrorInvalidAddressSpace"), (718, c"cudaErrorInvalidPc"), (721, c"cudaErrorTensorMemoryLeak"),
    (800, c"cudaErrorNotPermitted"), (802, c"cudaErrorSystemNotReady"), (803, c"cudaErrorSystemDriverMismatch"),
    (804, c"cudaErrorCompatNotSupportedOnDevice"), (805, c"cudaErrorMpsConnectionFailed"),
    (806, c"cudaErrorMpsRpcFailure"), (807, c"cudaErrorMpsServerNotReady"), (808, c"cudaErrorMpsMaxClientsReached"),
    (809, c"cudaErrorMpsMaxConnectionsReached"), (810, c"cudaErrorMpsClientTerminated"),
    (811, c"cudaErrorCdpNotSupported"), (812, c"cudaErrorCdpVersionMismatch"), (909, c"cudaErrorTimeout"),
    (911, c"cudaErrorExternalDevice"), (912, c"cudaErrorInvalidClusterSize"), (913, c"cudaErrorFunctionNotLoaded"),
    (914, c"cudaErrorInvalidResourceType"), (915, c"cudaErrorInvalidResourceConfiguration"),
    (999, c"cudaErrorUnknown"), (10000, c"cudaErrorApiFailureBase"),
];

impl Status {
    pub fn name(self) -> &'static CStr {
        let returned = RETURNED.iter().map(|&(code, name, _)| (code, name));
        let mut all = returned.chain(OTHERS.iter().copied());
        all.find(|&(code, _)| code == self.0).map_or(c"unrecognized error code", |(_, name)| name)
    }

    pub fn text(self) -> &'static CStr {
        RETURNED.iter().find(|&&(code, ..)| code == self.0).map_or_else(|| self.name(), |&(.., text)| text)
    }
}
