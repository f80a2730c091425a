//! Why a call to the device did not do what it was asked.

use report::NoVerdict;

/// What a call to the device gives.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call to the device did not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// CUDA answers the call with an error, and the program goes on.
    #[error("{}", .0.reason.as_deref().unwrap_or("the device refuses it"))]
    Refused(Refusal),
    /// A kernel's `assert` failed. The finding has been sent, as for the next two.
    #[error("an assertion failed")]
    Assertion,
    #[error("the kernel aborted")]
    Trap,
    /// The model cannot go on.
    #[error("the kernel has a fault that stops it")]
    Fault,
    /// Not yet sent.
    #[error("{}", .0.message)]
    NoVerdict(NoVerdict),
}

/// An error for the program, and what the user can be told of it.
#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    pub reason: Option<String>,
    /// What to do about it, if the code alone does not say.
    pub help: Option<&'static str>,
    /// For a launch.
    pub kernel: Option<String>,
}

/// The errors that CUDA's APIs return. Each API has its own numbers and names for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    InvalidValue,
    OutOfMemory,
    InvalidConfiguration,
    InvalidPitch,
    InvalidSymbol,
    InvalidChannelDescriptor,
    InvalidDirection,
    InvalidNormSetting,
    DeviceUnavailable,
    MissingConfiguration,
    InvalidFunction,
    InvalidDevice,
    UnsupportedLimit,
    InvalidHandle,
    IllegalState,
    NotReady,
    PeerAccessNotEnabled,
    Assert,
    AlreadyRegistered,
    NotRegistered,
    LaunchFailure,
    CooperativeLaunchTooLarge,
    InvalidClusterSize,
    NotPermitted,
    NotSupported,
    CaptureUnsupported,
    CaptureInvalidated,
    CaptureMerge,
    CaptureUnmatched,
    CaptureUnjoined,
    CaptureIsolation,
    CaptureImplicit,
    CapturedEvent,
    CaptureWrongThread,
    GraphUpdateFailure,
    NotInitialized,
    InvalidImage,
    InvalidContext,
    FileNotFound,
    NotFound,
    ContextDestroyed,
}

impl Code {
    /// The reason is a clause for the user, such as "a block has 2048 threads".
    pub fn because(self, reason: impl Into<String>) -> Error {
        Error::Refused(Refusal { code: self, reason: Some(reason.into()), help: None, kernel: None })
    }
}

impl Error {
    /// Gives a refusal its advice.
    pub fn with_help(self, help: &'static str) -> Error {
        match self {
            Error::Refused(refusal) => Error::Refused(Refusal { help: Some(help), ..refusal }),
            error => error,
        }
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Error {
        Error::Refused(Refusal { code, reason: None, help: None, kernel: None })
    }
}

impl From<NoVerdict> for Error {
    fn from(gap: NoVerdict) -> Error {
        Error::NoVerdict(gap)
    }
}

/// Fails with `code` unless `condition` holds.
pub fn require(condition: bool, code: Code) -> Result {
    if condition { Ok(()) } else { Err(code.into()) }
}
