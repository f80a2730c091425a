//! What the user asked to have built: their words, sorted into files, flags and an architecture.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use report::NoVerdict;

use super::Architecture;
use crate::error::{Context, Result};
use crate::input;

const SOURCE_EXTENSIONS: [&str; 5] = ["cu", "cpp", "cc", "cxx", "c"];
const OBJECT_EXTENSIONS: [&str; 3] = ["o", "a", "so"];

/// Flags that would leave us with no executable to run.
const OUTPUT_FLAGS: [&str; 14] = [
    "-o",
    "--output-file",
    "-c",
    "--compile",
    "-dc",
    "--device-c",
    "-ptx",
    "--ptx",
    "-E",
    "--preprocess",
    "-run",
    "--run",
    "-shared",
    "--shared",
];

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Request {
    pub sources: Vec<PathBuf>,
    /// Objects and libraries, for the linker alone.
    pub objects: Vec<PathBuf>,
    /// The value of `-x`, for the compiler alone.
    pub language: Option<OsString>,
    pub flags: Vec<OsString>,
    pub architecture: Option<Architecture>,
    pub may_install: bool,
}

impl Request {
    pub fn is_source(word: &OsStr) -> bool {
        has_extension(word, &SOURCE_EXTENSIONS)
    }

    /// `architecture` is that of `--arch`, which wins over nvcc's own ways of naming one.
    pub fn new(words: &[OsString], architecture: Option<Architecture>, may_install: bool) -> Result<Request> {
        let mut request = Request { may_install, ..Request::default() };
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let (flag, attached) = text.split_once('=').map_or((&*text, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                let value = attached.map(OsString::from).or_else(|| words.next().cloned());
                value.ok_or_else(|| NoVerdict::new(format!("`{flag}` needs a value")))
            };
            match flag {
                "-arch" | "--gpu-architecture" | "-gencode" | "--generate-code" => {
                    let value = value()?;
                    let mut names = value.to_str().unwrap_or_default().split([',', '=']);
                    request.architecture = names.find_map(|name| name.parse().ok()).or(request.architecture);
                }
                "-code" | "--gpu-code" | "-cudart" | "--cudart" => drop(value()?),
                "-x" | "--x" => request.language = Some(value()?),
                // The values of these can look like files to build.
                "-include" | "--pre-include" | "-D" | "-I" | "-Xcompiler" | "-Xlinker" => {
                    request.flags.extend([flag.into(), value()?]);
                }
                _ if OUTPUT_FLAGS.contains(&flag) => {
                    return Err(NoVerdict::new(format!("nvcc's `{flag}` cannot be used here"))
                        .with_help("leave it out: warpcheck builds the program into its cache, and runs it"));
                }
                _ if Request::is_source(word) => request.sources.push(existing(word, input::TEXT_BYTES)?),
                _ if has_extension(word, &OBJECT_EXTENSIONS) => {
                    request.objects.push(existing(word, input::BINARY_BYTES)?)
                }
                _ => request.flags.push(word.clone()),
            }
        }
        if request.sources.is_empty() {
            return Err(NoVerdict::new("there is no source file to build"));
        }
        request.architecture = architecture.or(request.architecture);
        Ok(request)
    }

    /// A request for each source alone.
    pub fn each_source(&self) -> impl Iterator<Item = Request> {
        self.sources.iter().map(|source| Request { sources: vec![source.clone()], ..self.clone() })
    }

    /// Whether a flag starts with one of `prefixes`.
    pub fn has_flag(&self, prefixes: &[&str]) -> bool {
        self.flags.iter().any(|flag| prefixes.iter().any(|prefix| flag.to_string_lossy().starts_with(prefix)))
    }
}

fn has_extension(word: &OsStr, extensions: &[&str]) -> bool {
    let extension = Path::new(word).extension().and_then(OsStr::to_str);
    !word.as_encoded_bytes().starts_with(b"-") && extension.is_some_and(|extension| extensions.contains(&extension))
}

fn existing(word: &OsStr, limit: u64) -> Result<PathBuf> {
    let cannot_read = || format!("cannot read `{}`", word.display());
    let file = Path::new(word).metadata().context(cannot_read)?;
    match file.is_file() {
        true => input::vet_length(file.len(), limit, "such a file").context(cannot_read).and(Ok(word.into())),
        false => Err(NoVerdict::new(format!("`{}` is not a file", word.display()))),
    }
}
