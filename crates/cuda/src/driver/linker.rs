//! The driver's linker. It gathers the PTX of its inputs, which is linked when the result is loaded.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

use device::context::Handle;
use device::{Code, Result};
use fatbin::Format;

use super::modules::{clear_logs, read_file};
use crate::channel;
use crate::foreign::Ptr;
use crate::process::context;

/// Of `CUjitInputType`.
const LTO_IR: u32 = 5;
/// The member of NVIDIA's device runtime, for which we have a little PTX of our own.
const DEVICE_RUNTIME: &[u8] = b"cuda_device_runtime.o";

#[derive(Default)]
struct Link {
    units: Vec<String>,
    /// The program may use it until it destroys the link.
    image: Vec<u8>,
}

static LINKS: Mutex<BTreeMap<Handle, Link>> = Mutex::new(BTreeMap::new());

fn with<T>(link: Handle, action: impl FnOnce(&mut Link) -> T) -> Result<T> {
    Ok(action(LINKS.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&link).ok_or(Code::InvalidHandle)?))
}

/// `None` if it holds no PTX.
pub fn ptx_of_input(bytes: &[u8], capability: u32) -> Option<Vec<String>> {
    let units = fatbin::ptx_in(bytes, capability).ok().filter(|units| !units.is_empty());
    let is_device_runtime = || Format::of(bytes) == Format::Archive && crate::loader::holds(bytes, DEVICE_RUNTIME);
    units.or_else(|| is_device_runtime().then(|| vec![include_str!("device_runtime.ptx").into()]))
}

pub fn refuse_machine_code(name: Ptr<c_char>) -> ! {
    let name = name.text().map_or("an input".into(), |name| format!("`{name}`"));
    channel::refuse(
        format!("{name} of a link holds no PTX, and warpcheck cannot run machine code"),
        "compile it to PTX, or with `-lineinfo`",
    )
}

fn add(link: Handle, kind: u32, bytes: &[u8], name: Ptr<c_char>) -> Result {
    let capability = context()?.gpu().capability;
    match ptx_of_input(bytes, capability) {
        Some(units) => with(link, |link| link.units.extend(units)),
        None if Format::of(bytes) == Format::Text && kind != LTO_IR => Err(Code::InvalidImage.into()),
        None => refuse_machine_code(name),
    }
}

export! {
    fn cuLinkCreate | cuLinkCreate_v2(count: u32, options: Ptr<u32>, values: Ptr<u64>, link: Ptr<Handle>) {
        clear_logs(count, options, values)?;
        let handle = Handle::fresh();
        LINKS.lock().unwrap_or_else(PoisonError::into_inner).insert(handle, Link::default());
        link.set(handle)
    }

    fn cuLinkAddData | cuLinkAddData_v2(link: Handle, kind: u32, data: Ptr<u8>, bytes: usize, name: Ptr<c_char>) {
        add(link, kind, data.bytes(bytes)?, name)
    }

    fn cuLinkAddFile | cuLinkAddFile_v2(link: Handle, kind: u32, path: Ptr<c_char>) {
        add(link, kind, &read_file(path)?, path)
    }

    fn cuLinkComplete(link: Handle, image: Ptr<*const u8>, bytes: Ptr<usize>) {
        let (start, length) = with(link, |link| {
            link.image = fatbin::join_ptx(&link.units);
            (link.image.as_ptr(), link.image.len())
        })?;
        image.set(start)?;
        bytes.offer(length)
    }

    fn cuLinkDestroy(link: Handle) {
        LINKS.lock().unwrap_or_else(PoisonError::into_inner).remove(&link).map(drop).ok_or(Code::InvalidHandle.into())
    }
}
