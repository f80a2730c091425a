//! Why a front end did not lower an instruction.

/// Why an instruction has no IR.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    /// It may be good code; it is an error only if it runs.
    Unsupported,
    /// It needs this, which nothing defines; the same holds.
    Undefined(String),
    Malformed(String),
}

/// What comes of lowering an instruction, or a part of one.
pub(crate) type Lowered<T = ()> = Result<T, Refusal>;

pub(crate) fn malformed<T>(message: impl Into<String>) -> Lowered<T> {
    Err(Refusal::Malformed(message.into()))
}
