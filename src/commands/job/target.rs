//! Tells from the command line what is to be run.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use report::NoVerdict;

use crate::commands::job::{Job, kernel};
use crate::error::Result;
use crate::input;
use crate::nvcc::compile::Request;

/// What the command line names to be run.
pub enum Target<'a> {
    Sources(Request),
    Command {
        program: &'a OsStr,
        arguments: &'a [OsString],
    },
    /// A `.ptx` or `.sass` file.
    Kernel(&'a Path),
}

impl Target<'_> {
    /// Options that mean nothing for the target are refused, since whoever gave them expects an effect.
    pub fn of(job: &Job) -> Result<Target<'_>> {
        let target = Self::classify(job)?;
        if job.compiler.arch.is_some() && !matches!(target, Target::Sources(_)) {
            return Err(NoVerdict::new("`--arch` applies only to .cu files: this target is already compiled")
                .with_help("`--gpu` says which GPU it sees"));
        }
        match target {
            Target::Kernel(_) if !job.program_arguments.is_empty() => {
                Err(NoVerdict::new("a .sass or .ptx file takes nothing after `--`").with_help("pass a kernel's arguments with `--arg`"))
            }
            Target::Sources(_) | Target::Command { .. } if job.kernel != kernel::Options::default() => {
                Err(NoVerdict::new("`--kernel`, `--grid`, `--block`, `--cluster`, `--shared-bytes`, `--cooperative`, `--arg` and `--print-buffers` apply only to a .ptx file or a .sass file")
                    .with_help("a program's own arguments go after `--`"))
            }
            target => Ok(target),
        }
    }

    fn classify(job: &Job) -> Result<Target<'_>> {
        let is = |word: &OsString, extension| input::has_extension(word.as_ref(), extension);
        let is_flag = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
        match (job.words.as_slice(), job.program_arguments.as_slice()) {
            (words, _) if words.iter().any(|word| Request::is_source(word)) => {
                Ok(Target::Sources(Request::new(words, &job.compiler)?))
            }
            ([], []) => Err(NoVerdict::new("there is nothing to run")
                .with_help("name a .cu file, an executable or a .ptx or .sass file, or put a command after `--`")),
            ([], [program, arguments @ ..]) => Ok(Target::Command { program, arguments }),
            ([file], _) if is(file, "ptx") || kernel::is_listing(file.as_ref()) => Ok(Target::Kernel(Path::new(file))),
            ([program], arguments) if !is_flag(program) => Ok(Target::Command { program, arguments }),
            (words, _) => {
                let stray = words.iter().find(|word| is_flag(word)).or(words.last()).map(|word| word.to_string_lossy());
                Err(NoVerdict::new(format!("unexpected argument `{}`", stray.unwrap_or_default()))
                    .with_help("a program's own arguments go after `--`, and nvcc's flags need a .cu file"))
            }
        }
    }
}
