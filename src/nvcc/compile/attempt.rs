//! One attempt to build a program with nvcc.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io, mem};

use report::NoVerdict;

use super::Request;
use crate::error::{Context, Result};
use crate::nvcc::toolchain::jit;
use crate::nvcc::wrapper::home::{self, EMPTY, Home, STUBBED};
use crate::nvcc::{Dialect, HEADERS};
use crate::process::{self, interrupt};

/// A compiler, what it is to build, and a folder to build in.
pub struct Nvcc<'a> {
    pub path: &'a Path,
    pub request: &'a Request,
    pub dialect: &'a Dialect,
    pub scratch: &'a Path,
}

/// What a successful attempt made.
pub struct Built {
    pub executable: PathBuf,
    /// Every file that went into it.
    pub inputs: Vec<PathBuf>,
    /// The number of the architecture that it was compiled for.
    pub architecture: u32,
}

/// nvcc ran, and refused the program.
pub struct Failure {
    pub log: String,
}

/// How an attempt went, if nvcc could be run at all.
pub type Attempt = std::result::Result<Built, Failure>;

impl Nvcc<'_> {
    /// Takes the first source as far as nvcc's flag `phase` says. What that gives stands for the executable.
    pub fn translate(&self, phase: &str) -> Result<Attempt> {
        self.refuse_shell_syntax()?;
        self.write_headers().context(|| "cannot write to a temporary folder".into())?;
        let executable = self.scratch.join("output");
        let mut command = self.command();
        command.args(self.request.language.iter().flat_map(|language| [OsStr::new("-x"), language]));
        command.arg(phase).arg(&self.request.sources[0]).arg("-o").arg(&executable);
        Ok(self.run(command)?.map_or(Ok(self.built(executable, Vec::new())), Err))
    }

    /// Sources are compiled one by one, because a call with several lists the headers of the last alone.
    pub fn build(&self) -> Result<Attempt> {
        self.refuse_shell_syntax()?;
        self.write_headers().context(|| "cannot write to a temporary folder".into())?;
        let Request { sources, objects, language, .. } = self.request;
        let mut inputs = objects.clone();
        let mut link = self.command();
        for (index, source) in sources.iter().enumerate() {
            let object = self.scratch.join(format!("{index}.o"));
            let depfile = self.scratch.join("depfile");
            let mut compile = self.command();
            compile.args(language.iter().flat_map(|language| [OsStr::new("-x"), language]));
            compile.arg("-c").arg(source).arg("-o").arg(&object).args(["-MD", "-MF"]).arg(&depfile);
            if let Some(failure) = self.run(compile)? {
                return Ok(Err(failure));
            }
            inputs.extend(prerequisites(&fs::read(depfile).context(|| "nvcc listed no headers".into())?));
            link.arg(object);
        }
        inputs.retain(|input| !input.starts_with(self.scratch));
        inputs.sort();
        inputs.dedup();

        let executable = self.scratch.join("program");
        link.args(objects).arg("-o").arg(&executable);
        if self.request.links(|name| {
            STUBBED.contains(&name.trim_end_matches("_static"))
                || name == EMPTY
                || jit::LIBRARIES.iter().any(|it| it.name == name)
        }) {
            // By way of a link, since nvcc hands the path to a shell.
            let libraries = self.scratch.join("libraries");
            _ = symlink(Home::prepare(&home::unwrapped(self.path.into()))?.libraries(), &libraries);
            link.arg("-L").arg(libraries);
        }
        if objects.is_empty() && !self.request.has_flag(&["-rdc", "-l"]) {
            link.arg("--no-device-link");
        }
        Ok(self.run(link)?.map_or(Ok(self.built(executable, inputs)), Err))
    }

    fn built(&self, executable: PathBuf, inputs: Vec<PathBuf>) -> Built {
        Built { executable, inputs, architecture: self.dialect.architecture.number }
    }

    /// Reports take files in such a folder for the toolkit's, and point past them to the user's code.
    fn headers(&self) -> PathBuf {
        self.scratch.join("nvidia/warpcheck/include")
    }

    fn write_headers(&self) -> io::Result<()> {
        fs::create_dir_all(self.headers().join("samples"))?;
        HEADERS.iter().try_for_each(|(name, text)| fs::write(self.headers().join(name), text))
    }

    /// Warnings are off so that a failed build shows only its errors.
    fn command(&self) -> Command {
        let mut command = Command::new(self.path);
        command.args(self.dialect.flags(&self.headers())).args(["-lineinfo", "-w"]).args(self.request.flag_words());
        command.arg("-isystem").arg(self.headers());
        command.env("TMPDIR", self.scratch).stdin(Stdio::null());
        command
    }

    fn run(&self, mut command: Command) -> Result<Option<Failure>> {
        // nvcc finds its helpers by putting its own folder on PATH, which fails if the folder's path has a colon.
        let helpers =
            tempfile::Builder::new().make_in(self.scratch, |link| symlink(self.path.with_file_name(""), link));
        let helpers = helpers.context(|| "cannot write to a temporary folder".into())?;
        let search_path = env::var_os("PATH").into_iter().chain([helpers.path().into()]);
        command.env("PATH", search_path.collect::<Vec<_>>().join(":".as_ref()));

        let log = self.scratch.join("log");
        interrupt::check()?;
        let child = File::create(&log).and_then(|file| command.stdout(file.try_clone()?).stderr(file).spawn());
        if process::wait(child.context(|| format!("cannot start `{}`", self.path.display()))?)?.success() {
            return Ok(None);
        }
        let log = fs::read(log).context(|| "cannot read nvcc's messages".into())?;
        Ok(Some(Failure { log: String::from_utf8_lossy(&log).into_owned() }))
    }

    /// nvcc hands flags and real paths to a shell in double quotes, unescaped, where such text would run as a command.
    fn refuse_shell_syntax(&self) -> Result<()> {
        let Request { sources, objects, language, .. } = self.request;
        let paths = sources.iter().chain(objects).map(PathBuf::as_path).chain([self.path]);
        let paths = paths.flat_map(|path| [path.to_owned(), path.canonicalize().unwrap_or_default()]);
        let paths = paths.map(|path| (path.into_os_string(), "$`\"\\\n"));
        for (word, special) in paths.chain(self.request.flag_words().chain(language).map(|flag| (flag.clone(), "$`"))) {
            let word = word.to_string_lossy();
            if let Some(character) = word.chars().find(|&character| special.contains(character)) {
                return Err(NoVerdict::new(format!("nvcc would pass the {character:?} in {word:?} to a shell"))
                    .with_help("use a name without it"));
            }
        }
        Ok(())
    }
}

impl Failure {
    pub fn is_unsupported_architecture(&self) -> bool {
        self.log.contains("Unsupported gpu architecture")
    }
}

/// The files after the colon of a Make rule, in which a backslash escapes a space or the end of a line.
pub fn prerequisites(rule: &[u8]) -> Vec<PathBuf> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut bytes = rule.iter().copied().skip_while(|&byte| byte != b':').skip(1).chain([b'\n']).peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if bytes.peek() == Some(&b'\n') => {}
            b'\\' => word.push(bytes.next_if_eq(&b' ').unwrap_or(byte)),
            b' ' | b'\n' if word.is_empty() => {}
            b' ' | b'\n' => words.push(OsString::from_vec(mem::take(&mut word)).into()),
            _ => word.push(byte),
        }
    }
    words
}
