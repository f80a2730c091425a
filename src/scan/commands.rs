//! Reads a `compile_commands.json`. Of each command only what decides the device code is kept.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use report::NoVerdict;
use serde_json::Value;

use crate::compile::{Architecture, Request};
use crate::error::{Context, Result};
use crate::input;

/// Flags with a value, each with the spelling that nvcc gets, and whether the value is a path.
const VALUED: [(&[&str], bool); 8] = [
    (&["-isystem", "--system-include"], true),
    (&["-include", "--pre-include"], true),
    (&["-I", "--include-path"], true),
    (&["-D", "--define-macro"], false),
    (&["-U", "--undefine-macro"], false),
    (&["-std", "--std"], false),
    (&["-arch", "--gpu-architecture", "--cuda-gpu-arch"], false),
    (&["-gencode", "--generate-code"], false),
];
const SWITCHES: [&str; 6] = [
    "expt-relaxed-constexpr",
    "expt-extended-lambda",
    "extended-lambda",
    "use_fast_math",
    "rdc=true",
    "relocatable-device-code=true",
];

/// One request for each distinct compilation of CUDA.
pub fn read(path: &Path, architecture: Option<&Architecture>, may_install: bool) -> Result<Vec<Request>> {
    let cannot = || format!("cannot read `{}` as a compilation database", path.display());
    let text = input::read_text(path).context(cannot)?;
    let entries: Vec<Value> = serde_json::from_str(&text).context(cannot)?;
    let mut requests = Vec::new();
    for entry in entries {
        let field = |name: &str| entry[name].as_str();
        let listed = entry["arguments"]
            .as_array()
            .map(|words| words.iter().filter_map(Value::as_str).map(String::from).collect());
        let (Some(words), Some(file)) = (listed.or(field("command").and_then(shlex::split)), field("file")) else {
            return Err(NoVerdict::new(format!(
                "{}: an entry has no `file`, or no `command` or `arguments`",
                cannot()
            )));
        };
        let folder = path.with_file_name(field("directory").unwrap_or("."));
        let words = with_options_files(words, &folder);
        let is_cuda =
            file.ends_with(".cu") || words.join(" ").contains("-x cu") || words.iter().any(|word| word == "-x=cu");
        if is_cuda {
            let request = request(&words, &folder, folder.join(file), architecture, may_install);
            requests.extend(Some(request).filter(|request| !requests.contains(request)));
        }
    }
    match requests.is_empty() {
        true => Err(NoVerdict::new(format!("`{}` lists no CUDA source", path.display()))),
        false => Ok(requests),
    }
}

/// CMake puts the include paths in such a file.
fn with_options_files(words: Vec<String>, folder: &Path) -> Vec<String> {
    let named =
        words.windows(2).filter(|pair| pair[0] == "--options-file" || pair[0] == "-optf").map(|pair| &pair[1][..]);
    let files =
        named.chain(words.iter().filter_map(|word| word.strip_prefix('@').or(word.strip_prefix("--options-file="))));
    let more: Vec<String> =
        files.filter_map(|file| shlex::split(&input::read_text(&folder.join(file)).ok()?)).flatten().collect();
    [words, more].concat()
}

fn request(
    words: &[String],
    folder: &Path,
    source: PathBuf,
    chosen: Option<&Architecture>,
    may_install: bool,
) -> Request {
    let mut flags = Vec::<OsString>::new();
    let mut named = Vec::<Architecture>::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let valued = VALUED.iter().find_map(|(names, is_path)| {
            Some((names[0], names.iter().find_map(|name| word.strip_prefix(name))?, *is_path))
        });
        let Some((name, rest, is_path)) = valued else {
            flags.extend(SWITCHES.contains(&word.trim_start_matches('-')).then(|| word.into()));
            continue;
        };
        let value = if rest.is_empty() {
            words.next().map_or("", String::as_str)
        } else {
            rest.strip_prefix('=').unwrap_or(rest)
        };
        match name {
            "-arch" | "-gencode" => named.extend(value.split([',', '=']).filter_map(|name| name.parse().ok())),
            "-std" => flags.push(format!("-std={}", value.replace("gnu", "c")).into()),
            _ => flags.extend([name.into(), if is_path { folder.join(value).into() } else { value.into() }]),
        }
    }
    let newest =
        named.into_iter().filter(|named| named.number > Architecture::DEFAULT.number).min_by_key(|named| named.number);
    let architecture = chosen.cloned().or(newest);
    Request {
        sources: vec![source],
        language: Some("cu".into()),
        flags,
        architecture,
        may_install,
        ..Request::default()
    }
}
