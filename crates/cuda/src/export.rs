//! How a function of either API is exported, and what happens around its body.

use std::sync::Once;

use device::{Code, Error, Refusal, Result};

use crate::runtime::{self, Status};
use crate::thread::Export;
use crate::{channel, driver, python};

/// Exports functions that return a status, each under one or more names. Their bodies return a `Result`.
macro_rules! export {
    (@as $purpose:ident $($(#[doc = $doc:literal])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(export!(@each $purpose [$($name)+] ($($parameters)*) $body);)*
    };
    (@each $purpose:ident [$($name:ident)+] $parameters:tt $body:block) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $crate::runtime::Status {
            let export = const { $crate::thread::Export::named(stringify!($name)) };
            $crate::export::call(export, $crate::export::Purpose::$purpose, || $body)
        }
    )+};
    ($($functions:tt)*) => {
        export!(@as Other $($functions)*);
    };
}

/// The same, for those that issue, free or capture. If one of them fails, work is left undone, and that is a finding.
macro_rules! export_work {
    ($($functions:tt)*) => {
        export!(@as Work $($functions)*);
    };
}

/// Exports functions that end the run. Each group is what is not modelled, the next step, and the functions.
macro_rules! refuse {
    ($($what:literal, $help:literal: $($name:ident)+;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            $crate::runtime::refused::refuse(stringify!($name), $what, $help)
        }
    )+)*};
}

/// Whether a function is one of `export_work`'s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Work,
    Other,
}

impl Purpose {
    pub fn makes_finding_of(self, refusal: &Refusal) -> bool {
        refusal.code.is_misuse() && (self == Purpose::Work || refusal.code.spoils_capture() || refusal.kernel.is_some())
    }
}

/// Every exported function starts here.
pub fn enter(export: Export) {
    static OPEN: Once = Once::new();
    // Python may collect garbage meanwhile, and so make other calls.
    python::places::note(export);
    export.enter();
    OPEN.call_once(|| {
        channel::open();
        runtime::version::refuse_old_runtimes();
    });
}

pub fn call(export: Export, purpose: Purpose, body: impl FnOnce() -> Result) -> Status {
    enter(export);
    answer(export, purpose, driver::admit(export).and_then(|()| body()))
}

fn answer(export: Export, purpose: Purpose, outcome: Result) -> Status {
    match outcome {
        Ok(()) => Status::SUCCESS,
        Err(Error::Refused(refusal)) if export.is_drivers() => driver::errors::answer(&refusal, purpose),
        Err(Error::Refused(refusal)) => runtime::errors::answer(&refusal, purpose),
        Err(error) if python::tests::outlives(&error) => Status::from(Code::NotSupported),
        Err(error) => channel::fail(error),
    }
}
