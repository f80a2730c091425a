//! The functions of cuBLAS (`blas`), cuBLASLt (`light`) and cuRAND's host API (`rand`).
//!
//! They unpack arguments into a computation of the `libraries` crate, and issue that to a stream of the one context.
#![allow(unsafe_code, clippy::too_many_arguments)]

/// Exports functions that return a status of the `API` in scope, each under one or more names. Their bodies return a `Result`.
macro_rules! functions {
    ($($(#[doc = $doc:literal])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(functions!(@each [$($name)+] ($($parameters)*) $body);)*
    };
    (@each [$($name:ident)+] $parameters:tt $body:block) => {
        $(functions!(@one $name "" $parameters $body);)+
    };
    (@one $name:ident $suffix:literal $parameters:tt $body:block) => {
        const _: () = {
            #[unsafe(export_name = concat!(stringify!($name), $suffix))]
            extern "C" fn function $parameters -> u32 {
                $crate::libraries::call(&API, stringify!($name), &mut || $body)
            }
        };
    };
}

/// The same for routines of BLAS. Each has a twin whose name ends in `_64`, and whose `Int` has 64 bits. What follows
/// `fn` in angle brackets is bound to the formats that follow each name.
macro_rules! routines {
    ($(
        $(#[doc = $doc:literal])*
        fn $(<$($variable:ident),+>)? $($name:ident $(<$($format:ident),+>)?)|+ ($($parameters:tt)*) $body:block
    )*) => {
        $(routines!(@each ($($($variable,)+)?) [$($name ($($($format)+)?))+] ($($parameters)*) $body);)*
    };
    (@each $variables:tt [$($name:ident $formats:tt)+] $parameters:tt $body:block) => {$(
        routines!(@one i32 "" $variables $name $formats $parameters $body);
        routines!(@one i64 "_64" $variables $name $formats $parameters $body);
    )+};
    (@one $int:ident $suffix:literal ($($variable:ident,)*) $name:ident ($($format:ident)*) $parameters:tt $body:block) => {
        #[allow(clippy::useless_conversion, reason = "the twin needs it")]
        const _: () = {
            type Int = $int;
            functions!(@one $name $suffix $parameters {
                $(let $variable = ::libraries::Format::$format;)*
                $body
            });
        };
    };
}

mod blas;
mod light;
mod rand;
mod refused;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use device::context::{Computation, Handle, Work};
use device::{Code, Error, Result};
use report::Event;

use crate::foreign::{Ptr, StreamHandle};
use crate::process::{context, context_even_if_failed};
use crate::thread::Export;
use crate::{channel, driver, export};

/// How one library tells a program what went wrong.
struct Api {
    /// The number and the name of the status.
    status: fn(Code) -> (u32, &'static str),
}

/// A library's objects of one kind, by the handles that the program has for them.
struct Objects<T>(Mutex<BTreeMap<Handle, T>>);

impl<T> Objects<T> {
    const fn new() -> Objects<T> {
        Objects(Mutex::new(BTreeMap::new()))
    }

    fn add(&self, object: T, handle: Ptr<Handle>) -> Result {
        let fresh = Handle::fresh();
        handle.set(fresh)?;
        self.lock().insert(fresh, object);
        Ok(())
    }

    fn with<R>(&self, handle: Handle, work: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.lock().get_mut(&handle).map(work).ok_or_else(stale_handle)
    }

    fn remove(&self, handle: Handle) -> Result<T> {
        self.lock().remove(&handle).ok_or_else(stale_handle)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Handle, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stale_handle() -> Error {
    Code::InvalidHandle.because("its handle was never created, or has been destroyed")
}

/// A call that fails with a reason has left work undone, which is a finding.
fn call(api: &Api, name: &'static str, body: &mut dyn FnMut() -> Result) -> u32 {
    export::enter(Export::named(name));
    match driver::admit(Export::current()).and_then(|()| body()) {
        Ok(()) => 0,
        Err(Error::Refused(refusal)) => {
            let (number, name) = (api.status)(refusal.code);
            if refusal.code.is_misuse() && (refusal.reason.is_some() || refusal.code.spoils_capture()) {
                context_even_if_failed().report_misuse(&refusal, name, None);
            }
            number
        }
        Err(error) => channel::fail(error),
    }
}

fn issue(stream: StreamHandle, computation: Computation) -> Result {
    let mut context = context()?;
    channel::send(Event::LibraryCalled);
    context.issue(stream.name(), Work::Computation(computation))
}

/// Ends the run because the current call asks for `what`, which we do not model.
fn refuse(what: &str) -> ! {
    let message = format!("`{}` is not supported: warpcheck does not model {what}", Export::current().name());
    channel::refuse(message, "check a test that launches your own kernels without it")
}

/// A `libraryPropertyType`'s part of a version.
fn property(kind: u32, version: [i32; 3]) -> Result<i32> {
    Ok(*version.get(kind as usize).ok_or(Code::InvalidValue)?)
}
