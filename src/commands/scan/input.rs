//! From targets to scanned kernels, on all cores. A file that fails is listed, and the rest go on.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use device::Gpu;
use fatbin::{Cubin, Kind};

use rayon::prelude::*;
use report::{Frame, NoVerdict, Site};
use walkdir::WalkDir;

use super::database;
use crate::error::{Context, Result};
use crate::input;
use crate::nvcc::command_line::CommandLine;
use crate::nvcc::compile::{self, Request};
use crate::nvcc::{Compiler, toolchain};
use crate::process::interrupt;

/// One thing to scan.
pub enum Input {
    /// Of one source file.
    Source(Request),
    /// PTX, or something built.
    File(PathBuf),
}

/// What scanning some inputs gave.
pub struct ScanResults<T> {
    /// What was made of the kernels.
    pub kernels: Vec<T>,
    pub gaps: Vec<NoVerdict>,
    /// The files in which some device code has no PTX.
    pub without_ptx: Vec<Site>,
    /// A digest of each module's instructions.
    pub code: BTreeSet<u64>,
    analyse: Analyse<T>,
}

pub fn classify(words: &[OsString], compiler: &Compiler) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    let mut sources = Vec::new();
    let mut flags = Vec::<OsString>::new();
    for argument in CommandLine::parse(words.iter().cloned(), Path::new("")).without(&[]) {
        let Some(path) = argument.file() else {
            flags.extend_from_slice(&argument.words);
            continue;
        };
        match path.extension().and_then(|extension| extension.to_str()) {
            _ if path.is_dir() => sources.extend(cuda_files(path)),
            Some("json") => inputs.extend(database::read(path, compiler)?.into_iter().map(Input::Source)),
            _ if Request::is_source(path.as_os_str()) => sources.push(path.into()),
            _ => inputs.push(Input::File(path.into())),
        }
    }
    if let Some(flag) = flags.first().filter(|_| sources.is_empty()) {
        return Err(NoVerdict::new(format!("unexpected argument `{}`", flag.display()))
            .with_help("nvcc's flags need a .cu file"));
    }
    for source in sources {
        let words: Vec<OsString> = flags.iter().cloned().chain([source.into()]).collect();
        inputs.push(Input::Source(Request::new(&words, compiler)?));
    }
    match inputs.is_empty() {
        true => Err(NoVerdict::new("there is nothing to scan")
            .with_help("name .cu files, a compile_commands.json, .ptx files, a library or an executable")),
        false => Ok(inputs),
    }
}

fn cuda_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
    entries.filter(|path| path.extension() == Some("cu".as_ref()) && path.is_file())
}

/// What is done with each module, given its name and its PTX.
type Analyse<T> = fn(&str, String) -> Result<Vec<T>>;

pub fn scan_all<T: Send + 'static>(inputs: Vec<Input>, analyse: Analyse<T>) -> Result<ScanResults<T>> {
    if let Some(Input::Source(request)) = inputs.iter().find(|input| matches!(input, Input::Source(_))) {
        toolchain::find(request.may_install)?;
    }
    let (done, parts) = mpsc::channel();
    let scan = move |(index, input): (usize, &Input)| {
        interrupt::check()?;
        let mut results = ScanResults::new(analyse);
        let failure = results.add(input).err();
        results.gaps.extend(failure);
        Ok(_ = done.send((index, results)))
    };
    let failure = interrupt::attend(move || inputs.par_iter().enumerate().with_max_len(1).try_for_each(scan)).err();
    let mut parts: Vec<(usize, ScanResults<T>)> = parts.try_iter().collect();
    parts.sort_by_key(|(index, _)| *index);
    // Every file that was in hand at an interruption has the same to say.
    parts.iter_mut().for_each(|(_, results)| results.gaps.retain(|gap| Some(gap) != failure.as_ref()));
    let start = ScanResults { gaps: failure.into_iter().collect(), ..ScanResults::new(analyse) };
    Ok(parts.into_iter().fold(start, |mut all, (_, one)| {
        all.kernels.extend(one.kernels);
        all.gaps.extend(one.gaps);
        all.without_ptx.extend(one.without_ptx);
        all.code.extend(one.code);
        all
    }))
}

impl<T> ScanResults<T> {
    fn new(analyse: Analyse<T>) -> Self {
        ScanResults { kernels: Vec::new(), gaps: Vec::new(), without_ptx: Vec::new(), code: BTreeSet::new(), analyse }
    }

    fn add(&mut self, input: &Input) -> Result<()> {
        match input {
            Input::Source(request) => {
                let name = request.sources[0].to_string_lossy();
                let naming = |gap: NoVerdict| NoVerdict {
                    message: gap.message.replacen("the program", &format!("`{name}`"), 1),
                    ..gap
                };
                let ptx = compile::device_code(request).map_err(naming)?;
                ptx.map_or(Ok(()), |ptx| self.add_module(&name, ptx))
            }
            Input::File(path) => self.add_file(path),
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let name = path.to_string_lossy();
        let cannot_read = || format!("cannot read `{name}`");
        let cannot_scan = || format!("cannot scan `{name}`");
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned();
        if input::has_extension(path, "ptx") {
            return self.add_module(&name, text(input::read_text(path).context(cannot_read)?.into()));
        }
        let file = input::open(path).context(cannot_read)?;
        let mut scanned = 0;
        let mut lacking = 0;
        for container in fatbin::containers(&file).context(cannot_scan)? {
            let versions = container.entries.iter().filter(|entry| entry.kind == Kind::Ptx);
            if let Some(ptx) = fatbin::nearest(versions, |entry| entry.arch, Gpu::NEWEST_MODELLED) {
                scanned += 1;
                let module = format!("{name} ({})", container.member.unwrap_or(format!("module {scanned}")));
                let outcome =
                    ptx.contents(&file).context(cannot_scan).and_then(|ptx| self.add_module(&module, text(ptx)));
                self.gaps.extend(outcome.err());
            } else if let Some(code) = container.entries.first() {
                // nvcc's link step adds a module with no kernel.
                let cubin = code.contents(&file).and_then(|bytes| Cubin::parse(&bytes));
                lacking += usize::from(!cubin.is_ok_and(|cubin| cubin.kernels.is_empty()));
            }
        }
        if lacking > 0 && scanned == 0 {
            return Err(NoVerdict::new(format!("`{name}` holds machine code for GPUs, but no PTX"))
                .with_help("scan its sources, or rebuild it under `warpcheck build`"));
        } else if lacking > 0 {
            let frame = Frame { file: name.to_string(), ..Frame::default() };
            let why = format!("no PTX in {lacking} of its {} modules", lacking + scanned);
            self.without_ptx.push(Site::new(vec![frame], String::new(), why));
        }
        Ok(())
    }

    fn add_module(&mut self, name: &str, ptx: String) -> Result<()> {
        let mut digest = DefaultHasher::new();
        ptx.lines().filter(|line| !line.trim_start().starts_with(".loc\t")).for_each(|line| line.hash(&mut digest));
        if self.code.insert(digest.finish()) {
            self.kernels.extend((self.analyse)(name, ptx)?);
        }
        Ok(())
    }
}
