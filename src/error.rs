//! Whatever goes wrong here is a reason for "no verdict", so the error type is the report's `NoVerdict`.

use std::fmt::Display;

use report::NoVerdict;

/// A value, or the reason why there is no verdict.
pub type Result<T> = std::result::Result<T, NoVerdict>;

/// Turns any error into a reason for "no verdict".
pub trait Context<T> {
    /// Puts what we were doing in front of the cause.
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| NoVerdict::new(format!("{}: {cause}", attempt())))
    }
}
