//! Builds, scans and checks the scratch copy.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, fs};

use device::{Model, Scheduling, Settings};
use migrate::fix::{Builder, File, Observation, Output, Reading, normalised};
use migrate::scan::Scanned;
use report::{Frame, Mode, NoVerdict, Report, printable};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::Options;
use super::copy::{self, Copy};
use crate::cache;
use crate::commands::scan::input::{self, Input, ScanResults};
use crate::error::{Context, Result};
use crate::nvcc::compile::{self, Request};
use crate::output::say;
use crate::process::program::Program;
use crate::process::{self, interrupt};

/// A project in its scratch copy, where each patch is built and checked.
pub struct Scratch<'a> {
    options: &'a Options,
    here: &'a Path,
    folder: TempDir,
    copy: Copy,
    /// The sources and the user's headers as the compiler names them, unless the project has a build of its own.
    inputs: Vec<PathBuf>,
    /// What runs the last build; empty if nothing can.
    command: Vec<OsString>,
    has_main: bool,
}

fn is_users(path: &Path) -> bool {
    Frame { file: path.to_string_lossy().into(), ..Frame::default() }.is_users()
}

impl<'a> Scratch<'a> {
    /// Also returns what the unchanged project shows, and the files that may be edited.
    pub fn open(options: &'a Options, here: &'a Path) -> Result<(Scratch<'a>, Observation, Vec<File>)> {
        let folder = cache::scratch()?;
        let root = folder.path().canonicalize().context(|| "cannot find a temporary folder".into())?.join("copy");
        let mut scratch = Scratch {
            options,
            here,
            folder,
            copy: Copy { root },
            inputs: Vec::new(),
            command: Vec::new(),
            has_main: true,
        };
        match (&options.build, options.words.first()) {
            (Some(_), Some(word)) => {
                return Err(NoVerdict::new(format!("unexpected argument `{}`", word.display()))
                    .with_help("`--build` says what is built, and the command that runs it goes after `--`"));
            }
            (Some(_), None) => {}
            (None, _) => scratch.inputs = scratch.list_inputs()?,
        }
        let mut original = match scratch.observe(&[])? {
            Err(failure) if options.build.is_none() => {
                scratch.has_main = false;
                let original = scratch.observe(&[])??;
                let mut causes =
                    failure.message.lines().filter(|line| line.contains("undefined") || line.contains("cannot"));
                let cause = causes.next().map(|cause| format!("  {}\n", printable(cause.trim()))).unwrap_or_default();
                say(&format!("note: the files make no program, so repairs are checked statically only\n{cause}"));
                original
            }
            original => original?,
        };

        let mut paths: BTreeSet<PathBuf> = scratch.inputs.iter().map(|path| normalised(path)).collect();
        original.inputs.extend(paths.iter().cloned());
        if options.build.is_some() {
            let tree = copy::entries(here, scratch.folder.path()).flatten().filter(|entry| entry.file_type().is_file());
            paths.extend(tree.map(walkdir::DirEntry::into_path).filter(|path| copy::is_source(path)));
            paths.extend(original.inputs.iter().filter(|path| path.starts_with(here) && path.is_file()).cloned());
        }
        let read = |path: PathBuf| {
            Ok(File { text: fs::read(&path).context(|| format!("cannot read `{}`", path.display()))?, path })
        };
        Ok((scratch, original, paths.into_iter().map(read).collect::<Result<_>>()?))
    }

    fn request(&self, words: &[OsString]) -> Result<Request> {
        Request::new(words, &self.options.compiler)
    }

    fn list_inputs(&self) -> Result<Vec<PathBuf>> {
        if !self.options.words.iter().any(|word| Request::is_source(word)) {
            return Err(NoVerdict::new("there is no source to mend")
                .with_help("name .cu files, or say how the project is built and run: `--build make -- ./tests`"));
        }
        let request = self.request(&self.options.words)?;
        let mut inputs = Vec::new();
        for source in request.each_source() {
            inputs.extend(
                compile::inputs(&source)?.into_iter().map(|path| self.here.join(path)).filter(|path| is_users(path)),
            );
        }
        Ok(inputs)
    }

    fn fill(&self, changed: &[&File]) -> std::io::Result<()> {
        self.copy.clear()?;
        if self.options.build.is_some() {
            self.copy.tree(self.here)?;
        }
        self.inputs.iter().try_for_each(|path| self.copy.write(path, &fs::read(path)?))?;
        changed.iter().try_for_each(|file| self.copy.write(&file.path, &file.text))
    }

    /// Returns what there is to scan.
    fn build_sources(&mut self) -> Result<Vec<Input>> {
        let words: Vec<OsString> = self.options.words.iter().map(|word| self.copy.redirect(word, self.here)).collect();
        let request = self.request(&words)?;
        if !self.has_main {
            return Ok(request.each_source().map(Input::Source).collect());
        }
        let executable = compile::build_in(&request, self.folder.path())?;
        self.command = [executable.clone().into()].into_iter().chain(self.options.program_arguments.clone()).collect();
        Ok(vec![Input::File(executable)])
    }

    fn build_project(&mut self, build: &OsString) -> Result<Vec<Input>> {
        let mut words: Vec<OsString> = vec!["build".into()];
        words.extend(self.options.compiler.words());
        words.extend(["--".into(), "sh".into(), "-c".into(), build.clone()]);
        let started = SystemTime::now() - std::time::Duration::from_secs(1);
        let (status, log) = self.warpcheck(&words)?;
        if status != Some(0) {
            let last: Vec<&str> = log.lines().rev().take(40).collect();
            let log = Vec::from_iter(last.into_iter().rev()).join("\n");
            return Err(NoVerdict::new(format!("the build failed in a copy of this folder\n{log}")).with_help(
                "the command must build from this folder alone; a CMake build folder is not copied, so configure it too",
            ));
        }
        let into_copy = |word: &OsString| {
            if Path::new(word).starts_with(self.here) { self.copy.of(word.as_ref()).into() } else { word.clone() }
        };
        self.command = self.options.program_arguments.iter().map(into_copy).collect();
        let is_new = |entry: &walkdir::DirEntry| {
            entry.metadata().is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|time| time >= started))
        };
        let built = WalkDir::new(&self.copy.root)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(is_new)
            .map(walkdir::DirEntry::into_path);
        let has_code = |path: &PathBuf| {
            let containers = fs::File::open(path).ok().and_then(|file| fatbin::containers(&file).ok());
            let mut entries = containers.into_iter().flatten().flat_map(|container| container.entries);
            !path.to_string_lossy().contains("/CompilerId") && entries.any(|entry| entry.kind == fatbin::Kind::Ptx)
        };
        Ok(built.filter(has_code).map(Input::File).collect())
    }

    /// Where the program runs: a project in its copy, and loose sources where their user is.
    fn workplace(&self) -> PathBuf {
        if self.options.build.is_some() { self.copy.of(self.here) } else { self.here.into() }
    }

    /// Runs another command of ours, and returns its exit status and all that it printed.
    fn warpcheck(&self, words: &[OsString]) -> Result<(Option<i32>, String)> {
        interrupt::check()?;
        let log = self.folder.path().join("output");
        let child = env::current_exe().and_then(|ourselves| {
            let file = fs::File::create(&log)?;
            let mut command = Command::new(ourselves);
            command.args(words).current_dir(self.workplace()).env("PWD", self.workplace());
            command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()
        });
        let status = process::wait(child.context(|| "cannot start another warpcheck".into())?)?;
        Ok((status.code(), String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()))
    }

    fn check(&self) -> Result<Report> {
        let json = self.folder.path().join("report.json");
        let mut words: Vec<OsString> =
            vec!["check".into(), "--isolate-all".into(), "--json".into(), json.clone().into()];
        let details = self.folder.path().join("details.json");
        words.extend(["--details".into(), details.clone().into()]);
        words.extend(self.options.compiler.gpu.iter().map(|gpu| format!("--gpu={gpu}").into()));
        words.extend(self.options.fail_regex.iter().map(|regex| format!("--fail-regex={regex}").into()));
        words.extend(self.options.threads.map(|threads| format!("--threads={threads}").into()));
        words.extend(self.options.max_memory.map(|bytes| format!("--max-memory={}M", bytes >> 20).into()));
        words.extend(["--".into()].into_iter().chain(self.command.clone()));
        let (_, log) = self.warpcheck(&words)?;
        let text = fs::read_to_string(json).unwrap_or_default().replace(&*self.copy.root.to_string_lossy(), "");
        let details = fs::read_to_string(details).unwrap_or_default();
        Report::from_json(&text)
            .and_then(|report| report.with_details(&details))
            .context(|| format!("the check gave no report\n{log}"))
    }

    fn observation(&self, mut results: ScanResults<Scanned>) -> Result<Observation> {
        let mut inputs = BTreeSet::new();
        for kernel in &mut results.kernels {
            inputs.insert(normalised(self.copy.original(&kernel.file).as_ref()));
            for site in kernel.suspects.iter_mut().flat_map(|suspect| &mut suspect.sites) {
                for frame in site.chain.iter_mut().chain([&mut site.frame]) {
                    frame.file = self.copy.original(&frame.file);
                    inputs.insert(normalised(frame.file.as_ref()));
                }
            }
        }
        Ok(Observation {
            kernels: results.kernels,
            code: BuildHasherDefault::<DefaultHasher>::default().hash_one(results.code),
            report: (!self.command.is_empty()).then(|| self.check()).transpose()?,
            inputs: inputs.into_iter().collect(),
        })
    }
}

impl Builder for Scratch<'_> {
    fn observe(&mut self, changed: &[&File]) -> Result<Result<Observation>> {
        self.fill(changed).context(|| "cannot copy the project to a temporary folder".into())?;
        self.command.clear();
        let built = match &self.options.build {
            Some(build) => self.build_project(build),
            None => self.build_sources(),
        };
        let results = built
            .and_then(|built| input::scan_all(built, migrate::scan::module))
            .and_then(|mut results| results.gaps.pop().map_or(Ok(results), Err));
        interrupt::check()?;
        match results {
            Ok(results) => self.observation(results).map(Ok),
            Err(gap) => {
                Ok(Err(NoVerdict { message: gap.message.replace(&*self.copy.root.to_string_lossy(), ""), ..gap }))
            }
        }
    }

    fn read_marks(&mut self, marked: &[&File]) -> Result<Option<Vec<Reading>>> {
        self.fill(marked).context(|| "cannot copy the project to a temporary folder".into())?;
        let built = match &self.options.build {
            Some(build) => self.build_project(build),
            None => {
                // Unoptimised code keeps its values on the stack, where they cannot be followed.
                let words = self.options.words.iter().filter(|word| *word != "-G" && *word != "--device-debug");
                let words = Vec::from_iter(words.map(|word| self.copy.redirect(word, self.here)));
                self.request(&words).map(|request| request.each_source().map(Input::Source).collect())
            }
        };
        let results = built.and_then(|built| input::scan_all(built, migrate::fix::readings));
        interrupt::check()?;
        let mut readings = results.ok().filter(|results| results.gaps.is_empty()).map(|results| results.kernels);
        for (frame, _) in readings.iter_mut().flatten().flat_map(|reading| &mut reading.callers) {
            frame.file = self.copy.original(&frame.file);
        }
        Ok(readings)
    }

    fn run_in_lockstep(&mut self) -> Result<Output> {
        let scheduling = Scheduling { model: Model::Pascal, ..Scheduling::default() };
        let Options { threads, max_memory, .. } = *self.options;
        let gpu = self.options.compiler.capability(None);
        let settings =
            Settings { gpu, scheduling, threads, max_memory, snapshots: true, quiet: true, ..Settings::new(Mode::Run) };
        let change_to =
            |folder: &Path| env::set_current_dir(folder).context(|| format!("cannot enter `{}`", folder.display()));
        let mut report = Report::new(Mode::Run);
        change_to(&self.workplace())?;
        let program = Program::new(self.command[0].clone(), &self.command[1..], self.options.fail_regex.clone(), false);
        let ending = program.and_then(|program| program.without_input().run(&settings, Arc::new(|_| ()), &mut report));
        change_to(self.here)?;
        interrupt::check()?;
        Ok(Output {
            passed: ending.is_ok_and(|ending| !ending.has_failed()) && !report.halted,
            memory: report.snapshots,
        })
    }
}
