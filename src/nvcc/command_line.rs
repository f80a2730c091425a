//! The one parser of nvcc's command lines: a user's, a build's, or an entry's in a compilation database.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use device::Gpu;

use super::Architecture;
use super::flags::{self, Value};
use crate::input;

/// The flags that would make the output unfit to check. Link-time optimisation, for one, leaves no PTX.
pub const REPLACED: [&str; 8] =
    ["-arch", "-code", "-gencode", "-cudart", "-compress-mode", "-dlto", "-lto", "-gen-opt-lto"];

/// Options files may name others, and so themselves. Any past so many are left for nvcc to open.
const MAX_OPTIONS_FILES: u32 = 256;

/// The words after `nvcc`, with the options files that they name.
#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct CommandLine(Vec<Argument>);

/// A file, or a flag with its value.
#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Argument {
    /// The short name of a flag that we know, however it was spelt.
    pub flag: Option<&'static str>,
    pub value: Option<OsString>,
    /// As it was written.
    pub words: Vec<OsString>,
    /// What an options file holds.
    contents: CommandLine,
}

impl Argument {
    /// `flag=value`, which nvcc takes for any flag with a value.
    pub fn new(flag: &'static str, value: impl Into<OsString>) -> Argument {
        let value = value.into();
        let word = [flag.as_ref(), value.as_os_str()].join("=".as_ref());
        Argument { flag: Some(flag), value: Some(value), words: vec![word], ..Argument::default() }
    }

    pub fn is(&self, flags: &[&str]) -> bool {
        self.flag.is_some_and(|flag| flags.contains(&flag))
    }

    /// Whether the command line ends where its value should be.
    pub fn lacks_its_value(&self) -> bool {
        self.value.is_none() && matches!(flags::recognise(self.words[0].as_bytes()), Some((_, Value::Next)))
    }

    /// `None` for a flag.
    pub fn file(&self) -> Option<&Path> {
        self.words.first().filter(|word| self.flag.is_none() && !word.as_bytes().starts_with(b"-")).map(Path::new)
    }
}

impl CommandLine {
    /// Options files are looked for from `folder`. One that cannot be read is left for nvcc to complain about.
    pub fn parse(words: impl IntoIterator<Item = OsString>, folder: &Path) -> CommandLine {
        CommandLine::parse_nested(Vec::from_iter(words), folder, &mut 0)
    }

    fn parse_nested(words: Vec<OsString>, folder: &Path, files_opened: &mut u32) -> CommandLine {
        let mut arguments = Vec::new();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let mut argument = Argument { words: vec![word.clone()], ..Argument::default() };
            // That is how other compilers name an options file.
            let response_file = word.as_bytes().strip_prefix(b"@").map(|file| ("-optf", Value::Attached(file)));
            if let Some((flag, value)) = response_file.or_else(|| flags::recognise(word.as_bytes())) {
                argument.flag = Some(flag);
                argument.value = match value {
                    Value::Absent => None,
                    Value::Attached(bytes) => Some(OsStr::from_bytes(bytes).into()),
                    Value::Next => words.next().inspect(|next| argument.words.push(next.clone())),
                };
            }
            match &argument.value {
                Some(files) if argument.is(&["-optf"]) => {
                    let files = files.as_bytes().split(|&byte| byte == b',').map(OsStr::from_bytes);
                    arguments.extend(files.map(|file| options_file(file, folder, files_opened)));
                }
                _ => arguments.push(argument),
            }
        }
        CommandLine(arguments)
    }

    /// Every argument, with those of each options file in its place.
    pub fn all(&self) -> Vec<&Argument> {
        self.0.iter().flat_map(|it| if it.is(&["-optf"]) { it.contents.all() } else { vec![it] }).collect()
    }

    /// The arguments as they were written, less `flags`. An options file is opened up only if it holds one of those.
    pub fn without(&self, flags: &[&str]) -> Vec<&Argument> {
        let kept = self.0.iter().filter(|argument| !argument.is(flags));
        kept.flat_map(|it| if it.contents.has(flags) { it.contents.without(flags) } else { vec![it] }).collect()
    }

    pub fn has(&self, flags: &[&str]) -> bool {
        self.all().iter().any(|argument| argument.is(flags))
    }

    /// The value of `-x`.
    pub fn language(&self) -> Option<&OsStr> {
        self.all().into_iter().rfind(|argument| argument.is(&["-x"]))?.value.as_deref()
    }

    /// Whether sources are CUDA whatever their extension. clang calls the language `cuda`.
    pub fn takes_all_for_cuda(&self) -> bool {
        self.language().is_some_and(|language| language == "cu" || language == "cuda")
    }

    /// The architectures that PTX would be written for, in order.
    pub fn architectures(&self) -> Vec<Architecture> {
        let named = |argument: &Argument| {
            let value = argument.value.as_ref()?.to_str()?;
            let virtual_name = value.split_once("arch=").map_or(value, |(_, rest)| rest);
            virtual_name.split(|c: char| !c.is_alphanumeric() && c != '_').find_map(|name| name.parse().ok())
        };
        self.all().into_iter().filter(|argument| argument.is(&["-arch", "-gencode"])).filter_map(named).collect()
    }

    /// Of those, the one whose PTX a GPU of this `capability` would run if the program held them all.
    pub fn architecture(&self, capability: u32) -> Option<Architecture> {
        fatbin::nearest(self.architectures(), |named| named.number, capability)
    }

    /// The same for a project's own build, which may name GPUs that today's nvcc has dropped.
    pub fn project_architecture(&self) -> Option<Architecture> {
        let named = self.architecture(Gpu::NEWEST_MODELLED)?;
        Some(if named.number > Architecture::OLDEST_COMMON.number { named } else { Architecture::OLDEST_COMMON })
    }
}

fn options_file(file: &OsStr, folder: &Path, files_opened: &mut u32) -> Argument {
    if *files_opened == MAX_OPTIONS_FILES {
        return Argument::new("-optf", file);
    }
    *files_opened += 1;
    let words = input::read_text(&folder.join(file)).ok().and_then(|text| shlex::split(&text.replace('\r', "")));
    let words = words.into_iter().flatten().map(OsString::from).collect();
    Argument { contents: CommandLine::parse_nested(words, folder, files_opened), ..Argument::new("-optf", file) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn parse(line: &str) -> CommandLine {
        CommandLine::parse(line.split(' ').map(OsString::from), Path::new(""))
    }

    fn rewritten(line: &str) -> (String, String) {
        let line = parse(line);
        let kept: Vec<OsString> = line.without(&REPLACED).into_iter().flat_map(|it| it.words.clone()).collect();
        let architecture = line.project_architecture().unwrap_or(Architecture::DEFAULT);
        (kept.join(" ".as_ref()).into_string().unwrap(), architecture.to_string())
    }

    #[test]
    fn a_value_is_told_from_a_file_in_every_spelling() {
        let line = parse("-include a.cu --define-macro=A=1 -DB=2 -D C -lineinfo -lm --new b.cu -isystem/x -MT c.o d.o");
        let valued =
            line.all().into_iter().filter_map(|it| Some(format!("{} {}", it.flag?, it.value.as_ref()?.display())));
        assert_eq!(
            Vec::from_iter(valued),
            ["-include a.cu", "-D A=1", "-D B=2", "-D C", "-l m", "-isystem /x", "-MT c.o"]
        );
        assert_eq!(Vec::from_iter(line.all().into_iter().filter_map(Argument::file)), ["b.cu", "d.o"].map(Path::new));
    }

    #[test]
    fn every_way_of_naming_an_architecture_is_replaced() {
        for (flags, architecture) in [
            ("-arch sm_13", "compute_75"),
            ("-arch=native -cudart static -dlto", "compute_80"),
            ("--gpu-architecture=compute_20 --gpu-code sm_20,sm_21", "compute_75"),
            ("-gencode arch=compute_35,code=\"sm_35,compute_35\" -gencode=arch=compute_86,code=sm_86", "compute_86"),
            ("--generate-code=arch=compute_120,code=[sm_120] -gencode arch=compute_80,code=lto_80", "compute_80"),
            ("-gencode code=sm_89,arch=compute_86 -gencode arch=compute_80,code=sm_90", "compute_86"),
            ("-arch=sm_90a", "compute_90a"),
            ("-gencode=arch=compute_120,code=sm_120 -gencode=arch=compute_100,code=sm_100", "compute_100"),
        ] {
            assert_eq!(rewritten(&format!("-c {flags} a.cu")), ("-c a.cu".into(), architecture.into()), "{flags}");
        }
        assert_eq!(rewritten("-Xcompiler -arch a.cu").0, "-Xcompiler -arch a.cu");
    }

    #[test]
    fn an_options_file_is_opened_up_only_if_it_has_to_change() {
        let folder = tempfile::tempdir().unwrap();
        let [old, plain, endless] =
            ["old", "plain", "endless"].map(|name| folder.path().join(name).display().to_string());
        fs::write(&old, "-arch=sm_80\r\n\"-DA=1\"\r\n").unwrap();
        fs::write(&plain, "-DB=1\\,2").unwrap();
        fs::write(&endless, format!("-optf {endless},{endless} @{endless} @{endless}")).unwrap();
        let expected = format!("-DA=1 -optf={plain} -optf={endless}");
        assert_eq!(
            rewritten(&format!("-optf {old},{plain} --options-file={endless}")),
            (expected, "compute_80".into())
        );
    }
}
