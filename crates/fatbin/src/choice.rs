//! Which of a module's entries a device runs.

use crate::Error;
use crate::container::{Entry, Kind, entries};

/// The PTX for a device of this `capability`, from a module's containers: one, or with `-rdc` one for each file.
///
/// NVIDIA's device runtime, which `-rdc` may link in, has PTX only for the newest GPU. It is left out by needing a
/// newer device than the rest does, or by being all the PTX there is.
pub fn choose_ptx<'a>(containers: &[&'a [u8]], capability: u32) -> Result<Vec<Entry<'a>>, Error> {
    let mut chosen = Vec::new();
    let mut is_complete = true;
    for container in containers {
        let entries = entries(container)?;
        let ptx = entries.iter().filter(|entry| entry.kind == Kind::Ptx);
        let nearest = nearest(ptx, |entry| entry.arch, capability);
        is_complete &= nearest.is_some() || entries.is_empty();
        chosen.extend(nearest.copied());
    }
    let oldest = chosen.iter().map(|entry| entry.arch).min().filter(|_| is_complete);
    chosen.retain(|entry| entry.arch <= capability || Some(entry.arch) == oldest);
    Ok(chosen)
}

/// The same, or where there is no PTX, the cubins that have kept theirs.
pub fn choose_code<'a>(containers: &[&'a [u8]], capability: u32) -> Result<Vec<Entry<'a>>, Error> {
    let mut chosen = choose_ptx(containers, capability)?;
    if chosen.is_empty() {
        for container in containers {
            let cubins = entries(container)?.into_iter().filter(|entry| entry.kind == Kind::Cubin && entry.holds_ptx());
            chosen.extend(nearest(cubins, |entry| entry.arch, capability));
        }
    }
    Ok(chosen)
}

/// The one rule for choosing among versions of the same code: the newest that the device can run, or else the oldest.
pub fn nearest<T>(versions: impl IntoIterator<Item = T>, arch: impl Fn(&T) -> u32, capability: u32) -> Option<T> {
    versions.into_iter().min_by_key(|version| (arch(version) > capability, arch(version).abs_diff(capability)))
}

/// The mangled names of the kernels that the device runtime brings to a module. No program can launch them.
pub fn device_runtime_kernels(containers: &[&[u8]], capability: u32) -> Result<Vec<String>, Error> {
    let chosen = choose_ptx(containers, capability)?;
    let mut kernels = Vec::new();
    for container in containers {
        let entries = entries(container)?;
        let is_left_out = !entries.iter().any(|entry| chosen.iter().any(|it| it.is(entry)));
        if let Some(ptx) = entries.iter().find(|entry| is_left_out && entry.kind == Kind::Ptx) {
            kernels.extend(ptx_kernels(&ptx.text()?));
        }
    }
    Ok(kernels)
}

/// A search, not a parse: PTX of any version will do.
pub fn ptx_kernels(text: &str) -> Vec<String> {
    let name = |line: &str| {
        let (linkage, rest) = line.split_once(".entry")?;
        let name = rest.trim_start().split(['(', ' ', '\t', '{']).next()?;
        matches!(linkage.trim(), "" | ".visible" | ".weak").then(|| name.to_owned())
    };
    text.lines().filter_map(name).collect()
}
