//! What Python's clients need beyond CUDA's own interfaces. `python/warpcheck/device.py` is the other side of these calls.
//!
//! `startup` has each interpreter load the adapters. They tell us the `places` of the host's calls, and the languages of
//! kernels for `wording`. PyTorch's `operators` run on the host, `pools` free without waiting, and `tests` serves pytest.
#![allow(unsafe_code, non_snake_case, reason = "the C boundary")]

mod operators;
pub mod places;
pub mod pools;
pub mod startup;
pub mod tests;
pub mod wording;

use std::ffi::c_char;
use std::path::PathBuf;

use device::Code;
use report::{Event, NoVerdict};

use crate::foreign::Ptr;
use crate::process::context_even_if_failed;
use crate::{channel, loader};

/// One kernel, as its adapter sees it.
#[derive(serde::Deserialize)]
struct Description {
    name: String,
    language: wording::Language,
    parameters: Vec<String>,
}

/// Whether the address is in one of a client's own libraries.
pub fn is_in_a_client(address: u64) -> bool {
    let is_clients = |path: PathBuf| report::python_client_of(&path.to_string_lossy()).is_some();
    places::is_attached() && loader::file_holding(address as usize).is_some_and(is_clients)
}

export! {
    fn warpcheckNoVerdict(message: Ptr<c_char>, help: Ptr<c_char>) {
        let help = Some(help.text()?).filter(|help| !help.is_empty());
        channel::send(Event::NoVerdict(NoVerdict { help, ..NoVerdict::new(message.text()?) }));
        Ok(())
    }

    fn warpcheckLeaveOut(what: Ptr<c_char>) {
        channel::send(Event::LeftOut(what.text()?));
        Ok(())
    }

    fn warpcheckDescribeKernel(json: Ptr<c_char>) {
        let Description { name, language, parameters } =
            serde_json::from_str(&json.text()?).map_err(|_| Code::InvalidValue)?;
        wording::set_language(&name, language);
        context_even_if_failed().name_parameters(name, parameters);
        Ok(())
    }
}
