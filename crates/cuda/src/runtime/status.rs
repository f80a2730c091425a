//! `cudaError_t`: the codes, their names and their texts.

use std::ffi::CStr;

use device::Code;

use super::version::Version;

/// A `cudaError_t`, or a `CUresult`, which has the same numbers for the errors that both know.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

macro_rules! statuses {
    ($($code:ident = $number:literal, $name:literal, $text:literal;)*) => {
        fn number(code: Code) -> u32 {
            match code {
                $(Code::$code => $number,)*
            }
        }
        const RETURNED: &[(u32, &CStr, &CStr)] = &[(0, c"cudaSuccess", c"no error"), $(($number, $name, $text)),*];
    };
}

statuses! {
    InvalidValue = 1, c"cudaErrorInvalidValue", c"invalid argument";
    OutOfMemory = 2, c"cudaErrorMemoryAllocation", c"out of memory";
    InvalidConfiguration = 9, c"cudaErrorInvalidConfiguration", c"invalid configuration argument";
    InvalidPitch = 12, c"cudaErrorInvalidPitchValue", c"invalid pitch argument";
    InvalidSymbol = 13, c"cudaErrorInvalidSymbol", c"invalid device symbol";
    InvalidChannelDescriptor = 20, c"cudaErrorInvalidChannelDescriptor", c"invalid channel descriptor";
    InvalidDirection = 21, c"cudaErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy";
    InvalidNormSetting = 27, c"cudaErrorInvalidNormSetting", c"this format cannot be read as a normalized float";
    DeviceUnavailable = 46, c"cudaErrorDevicesUnavailable", c"the device is unavailable";
    MissingConfiguration = 52, c"cudaErrorMissingConfiguration", c"the launch is not configured";
    InvalidFunction = 98, c"cudaErrorInvalidDeviceFunction", c"invalid device function";
    InvalidDevice = 101, c"cudaErrorInvalidDevice", c"invalid device ordinal";
    UnsupportedLimit = 215, c"cudaErrorUnsupportedLimit", c"the limit is not supported";
    InvalidHandle = 400, c"cudaErrorInvalidResourceHandle", c"invalid resource handle";
    IllegalState = 401, c"cudaErrorIllegalState", c"not possible in the present state";
    NotReady = 600, c"cudaErrorNotReady", c"device not ready";
    PeerAccessNotEnabled = 705, c"cudaErrorPeerAccessNotEnabled", c"peer access has not been enabled";
    Assert = 710, c"cudaErrorAssert", c"device-side assert triggered";
    AlreadyRegistered = 712, c"cudaErrorHostMemoryAlreadyRegistered", c"the memory range is already registered";
    NotRegistered = 713, c"cudaErrorHostMemoryNotRegistered", c"the memory range is not registered";
    LaunchFailure = 719, c"cudaErrorLaunchFailure", c"unspecified launch failure";
    CooperativeLaunchTooLarge = 720, c"cudaErrorCooperativeLaunchTooLarge", c"the cooperative launch is too large";
    NotPermitted = 800, c"cudaErrorNotPermitted", c"operation not permitted";
    NotSupported = 801, c"cudaErrorNotSupported", c"operation not supported";
    CaptureUnsupported = 900, c"cudaErrorStreamCaptureUnsupported", c"not permitted during a capture";
    CaptureInvalidated = 901, c"cudaErrorStreamCaptureInvalidated", c"the capture was invalidated by an earlier error";
    CaptureMerge = 902, c"cudaErrorStreamCaptureMerge", c"separate captures cannot be merged";
    CaptureUnmatched = 903, c"cudaErrorStreamCaptureUnmatched", c"the capture began in another stream";
    CaptureUnjoined = 904, c"cudaErrorStreamCaptureUnjoined", c"capturing stream has unjoined work";
    CaptureIsolation = 905, c"cudaErrorStreamCaptureIsolation", c"a capture cannot wait for uncaptured work";
    CaptureImplicit = 906, c"cudaErrorStreamCaptureImplicit", c"the legacy stream cannot wait for a capture";
    CapturedEvent = 907, c"cudaErrorCapturedEvent", c"the event was recorded during a capture";
    CaptureWrongThread = 908, c"cudaErrorStreamCaptureWrongThread", c"the capture began in another thread";
    InvalidClusterSize = 912, c"cudaErrorInvalidClusterSize", c"the clusters do not fit the launch or the device";
    GraphUpdateFailure = 910, c"cudaErrorGraphExecUpdateFailure", c"the instantiated graph cannot be updated so";
    NotInitialized = 3, c"cudaErrorInitializationError", c"initialization error";
    InvalidImage = 200, c"cudaErrorInvalidKernelImage", c"device kernel image is invalid";
    InvalidContext = 201, c"cudaErrorDeviceUninitialized", c"invalid device context";
    FileNotFound = 301, c"cudaErrorFileNotFound", c"file not found";
    NotFound = 500, c"cudaErrorSymbolNotFound", c"named symbol not found";
    ContextDestroyed = 709, c"cudaErrorContextIsDestroyed", c"context is destroyed";
}

/// Codes that this runtime never returns, but that a program may ask about.
#[rustfmt::skip]
const OTHERS: &[(u32, &CStr)] = &[
    (4, c"cudaErrorCudartUnloading"), (5, c"cudaErrorProfilerDisabled"),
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
    (205, c"cudaErrorMapBufferObjectFailed"), (206, c"cudaErrorUnmapBufferObjectFailed"),
    (207, c"cudaErrorArrayIsMapped"), (208, c"cudaErrorAlreadyMapped"), (209, c"cudaErrorNoKernelImageForDevice"),
    (210, c"cudaErrorAlreadyAcquired"), (211, c"cudaErrorNotMapped"), (212, c"cudaErrorNotMappedAsArray"),
    (213, c"cudaErrorNotMappedAsPointer"), (214, c"cudaErrorECCUncorrectable"), (216, c"cudaErrorDeviceAlreadyInUse"),
    (217, c"cudaErrorPeerAccessUnsupported"), (218, c"cudaErrorInvalidPtx"), (219, c"cudaErrorInvalidGraphicsContext"),
    (220, c"cudaErrorNvlinkUncorrectable"), (221, c"cudaErrorJitCompilerNotFound"),
    (222, c"cudaErrorUnsupportedPtxVersion"), (223, c"cudaErrorJitCompilationDisabled"),
    (224, c"cudaErrorUnsupportedExecAffinity"), (225, c"cudaErrorUnsupportedDevSideSync"),
    (226, c"cudaErrorContained"), (300, c"cudaErrorInvalidSource"),
    (302, c"cudaErrorSharedObjectSymbolNotFound"), (303, c"cudaErrorSharedObjectInitFailed"),
    (304, c"cudaErrorOperatingSystem"), (402, c"cudaErrorLossyQuery"),
    (700, c"cudaErrorIllegalAddress"), (701, c"cudaErrorLaunchOutOfResources"), (702, c"cudaErrorLaunchTimeout"),
    (703, c"cudaErrorLaunchIncompatibleTexturing"), (704, c"cudaErrorPeerAccessAlreadyEnabled"),
    (708, c"cudaErrorSetOnActiveProcess"), (711, c"cudaErrorTooManyPeers"),
    (714, c"cudaErrorHardwareStackError"), (715, c"cudaErrorIllegalInstruction"), (716, c"cudaErrorMisalignedAddress"),
    (717, c"cudaErrorInvalidAddressSpace"), (718, c"cudaErrorInvalidPc"), (721, c"cudaErrorTensorMemoryLeak"),
    (802, c"cudaErrorSystemNotReady"), (803, c"cudaErrorSystemDriverMismatch"),
    (804, c"cudaErrorCompatNotSupportedOnDevice"), (805, c"cudaErrorMpsConnectionFailed"),
    (806, c"cudaErrorMpsRpcFailure"), (807, c"cudaErrorMpsServerNotReady"), (808, c"cudaErrorMpsMaxClientsReached"),
    (809, c"cudaErrorMpsMaxConnectionsReached"), (810, c"cudaErrorMpsClientTerminated"),
    (811, c"cudaErrorCdpNotSupported"), (812, c"cudaErrorCdpVersionMismatch"), (909, c"cudaErrorTimeout"),
    (911, c"cudaErrorExternalDevice"), (913, c"cudaErrorFunctionNotLoaded"),
    (914, c"cudaErrorInvalidResourceType"), (915, c"cudaErrorInvalidResourceConfiguration"),
    (999, c"cudaErrorUnknown"), (10000, c"cudaErrorApiFailureBase"),
];

impl From<Code> for Status {
    fn from(code: Code) -> Status {
        match code {
            Code::InvalidConfiguration if Version::of_call() == Version::Cuda13 => Code::InvalidValue.into(),
            code => Status(number(code)),
        }
    }
}

impl Status {
    pub const SUCCESS: Status = Status(0);

    pub fn name(self) -> &'static CStr {
        let returned = RETURNED.iter().map(|&(code, name, _)| (code, name));
        let mut all = returned.chain(OTHERS.iter().copied());
        all.find(|&(code, _)| code == self.0).map_or(c"unrecognized error code", |(_, name)| name)
    }

    pub fn text(self) -> &'static CStr {
        self.own_text().unwrap_or_else(|| self.name())
    }

    /// `None` for a code that we never return.
    pub fn own_text(self) -> Option<&'static CStr> {
        RETURNED.iter().find(|&&(code, ..)| code == self.0).map(|&(.., text)| text)
    }
}
