//! Reads a `compile_commands.json`. Of each command only what decides the device code is kept.

use std::ffi::OsString;
use std::path::Path;

use report::NoVerdict;
use serde_json::Value;

use crate::error::{Context, Result};
use crate::input;
use crate::nvcc::Compiler;
use crate::nvcc::command_line::{Argument, CommandLine};
use crate::nvcc::compile::Request;

const PATH_FLAGS: [&str; 3] = ["-I", "-isystem", "-include"];
const PLAIN_FLAGS: [&str; 7] =
    ["-D", "-U", "-rdc", "-expt-relaxed-constexpr", "-expt-extended-lambda", "-extended-lambda", "-use_fast_math"];

/// One request for each distinct compilation of CUDA.
pub fn read(path: &Path, compiler: &Compiler) -> Result<Vec<Request>> {
    let cannot = || format!("cannot read `{}` as a compilation database", path.display());
    let text = input::read_text(path).context(cannot)?;
    let entries: Vec<Value> = serde_json::from_str(&text).context(cannot)?;
    let mut requests = Vec::new();
    for entry in entries {
        let field = |name: &str| entry[name].as_str();
        let listed: Option<Vec<String>> = entry["arguments"]
            .as_array()
            .map(|words| words.iter().filter_map(Value::as_str).map(String::from).collect());
        let (Some(words), Some(file)) = (listed.or(field("command").and_then(shlex::split)), field("file")) else {
            return Err(NoVerdict::new(format!(
                "{}: an entry has no `file`, or no `command` or `arguments`",
                cannot()
            )));
        };
        let folder = path.with_file_name(field("directory").unwrap_or("."));
        let line = CommandLine::parse(words.into_iter().map(OsString::from), &folder);
        if file.ends_with(".cu") || line.takes_all_for_cuda() {
            let request = Request {
                sources: vec![folder.join(file)],
                language: Some("cu".into()),
                flags: line.all().into_iter().filter_map(|argument| kept(argument, &folder)).collect(),
                architecture: compiler.arch.clone(),
                preferred: compiler.gpu.clone().or(line.project_architecture()).unwrap_or_default(),
                may_install: compiler.install_toolchain,
                ..Request::default()
            };
            requests.extend(Some(request).filter(|request| !requests.contains(request)));
        }
    }
    match requests.is_empty() {
        true => Err(NoVerdict::new(format!("`{}` lists no CUDA source", path.display()))),
        false => Ok(requests),
    }
}

/// The argument as nvcc needs it outside `folder`, if it decides the device code.
fn kept(argument: &Argument, folder: &Path) -> Option<Argument> {
    match (argument.flag?, &argument.value) {
        (flag, Some(path)) if PATH_FLAGS.contains(&flag) => Some(Argument::new(flag, folder.join(path))),
        ("-std", Some(standard)) => Some(Argument::new("-std", standard.to_string_lossy().replace("gnu", "c"))),
        _ => argument.is(&PLAIN_FLAGS).then(|| argument.clone()),
    }
}
