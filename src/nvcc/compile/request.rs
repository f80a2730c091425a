//! What the user asked to have built: their words, sorted into files, flags and an architecture.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use report::NoVerdict;

use crate::error::{Context, Result};
use crate::input;
use crate::nvcc::command_line::{Argument, CommandLine, REPLACED};
use crate::nvcc::{Architecture, Compiler};

const SOURCE_EXTENSIONS: [&str; 5] = ["cu", "cpp", "cc", "cxx", "c"];
const OBJECT_EXTENSIONS: [&str; 3] = ["o", "a", "so"];

/// Flags that would leave us with no executable to run.
const OUTPUT_FLAGS: [&str; 7] = ["-o", "-c", "-dc", "-ptx", "-E", "-run", "-shared"];

/// A program to build.
#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Request {
    pub sources: Vec<PathBuf>,
    /// Objects and libraries, for the linker alone.
    pub objects: Vec<PathBuf>,
    /// The value of `-x`, for the compiler alone.
    pub language: Option<OsString>,
    pub flags: Vec<Argument>,
    /// It is compiled for this, or not at all.
    pub architecture: Option<Architecture>,
    /// Otherwise for this, unless it needs an older one.
    pub preferred: Architecture,
    pub may_install: bool,
}

impl Request {
    pub fn is_source(word: &OsStr) -> bool {
        has_extension(word, &SOURCE_EXTENSIONS)
    }

    pub fn new(words: &[OsString], compiler: &Compiler) -> Result<Request> {
        let line = CommandLine::parse(words.iter().cloned(), Path::new(""));
        if let Some(argument) = line.all().into_iter().find(|argument| argument.lacks_its_value()) {
            return Err(NoVerdict::new(format!("`{}` needs a value", argument.words[0].display())));
        }
        let mut request = Request {
            language: line.language().map(OsString::from),
            architecture: compiler.chosen(&line)?,
            preferred: compiler.preferred(),
            may_install: compiler.install_toolchain,
            ..Request::default()
        };
        for argument in line.without(&[&REPLACED[..], &["-x"]].concat()) {
            match argument.file().map(Path::as_os_str) {
                Some(file) if Request::is_source(file) => request.sources.push(existing(file, input::TEXT_BYTES)?),
                Some(file) if has_extension(file, &OBJECT_EXTENSIONS) => {
                    request.objects.push(existing(file, input::BINARY_BYTES)?)
                }
                _ if argument.is(&OUTPUT_FLAGS) => {
                    return Err(NoVerdict::new(format!(
                        "nvcc's `{}` cannot be used here",
                        argument.words[0].display()
                    ))
                    .with_help("leave it out: warpcheck builds the program into its cache, and runs it"));
                }
                _ => request.flags.push(argument.clone()),
            }
        }
        if request.sources.is_empty() {
            return Err(NoVerdict::new("there is no source file to build"));
        }
        Ok(request)
    }

    /// A request for each source alone.
    pub fn each_source(&self) -> impl Iterator<Item = Request> {
        self.sources.iter().map(|source| Request { sources: vec![source.clone()], ..self.clone() })
    }

    pub fn has_flag(&self, flags: &[&str]) -> bool {
        self.flags.iter().any(|argument| argument.is(flags))
    }

    /// Whether a name after `-l` is `wanted`.
    pub fn links(&self, wanted: impl Fn(&str) -> bool) -> bool {
        let values = self.flags.iter().filter(|flag| flag.is(&["-l"])).filter_map(|flag| flag.value.as_ref()?.to_str());
        values.flat_map(|names| names.split(',')).any(wanted)
    }

    pub fn flag_words(&self) -> impl Iterator<Item = &OsString> {
        self.flags.iter().flat_map(|argument| &argument.words)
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
