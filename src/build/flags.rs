//! Takes out of an nvcc command line what would make its output unfit to check.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::compile::Architecture;

/// The simulated device's.
const NEWEST: u32 = 90;
/// Options files may name others, and so themselves.
const MAX_NESTING: u32 = 16;

#[derive(Default)]
pub struct Line {
    pub kept: Vec<OsString>,
    named: Vec<Architecture>,
    /// The words that have changed the line.
    dropped: usize,
    /// Those of `kept`, with those in the options files that it names.
    words: Vec<OsString>,
}

impl Line {
    pub fn new(words: Vec<OsString>) -> Line {
        let mut line = Line::default();
        line.read(words, 0);
        line
    }

    fn read(&mut self, words: Vec<OsString>, nesting: u32) {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let (flag, attached) = text.split_once('=').map_or((&*text, None), |(flag, value)| (flag, Some(value)));
            let mut value = || attached.map(OsString::from).or_else(|| words.next()).unwrap_or_default();
            match flag {
                "-arch" | "--gpu-architecture" | "-code" | "--gpu-code" | "-gencode" | "--generate-code" => {
                    let value = value().to_string_lossy().into_owned();
                    let names = value.split(|c: char| !c.is_alphanumeric() && c != '_');
                    self.named.extend(names.filter_map(|name| name.parse().ok()));
                    self.dropped += 1;
                }
                "-cudart" | "--cudart" | "-compress-mode" | "--compress-mode" => {
                    value();
                    self.dropped += 1;
                }
                // Link-time optimisation would leave no PTX.
                "-dlto" | "--dlink-time-opt" | "-lto" | "--lto" | "-gen-opt-lto" | "--gen-opt-lto" => self.dropped += 1,
                "-optf" | "--options-file" if nesting < MAX_NESTING => {
                    value().to_string_lossy().split(',').for_each(|file| self.read_file(file, nesting));
                }
                // Their values are for other tools, and may look like nvcc's flags.
                "-Xcompiler" | "--compiler-options" | "-Xlinker" | "--linker-options" | "-Xptxas"
                | "--ptxas-options" | "-Xnvlink" | "--nvlink-options" | "-MT" | "-o"
                    if attached.is_none() =>
                {
                    self.kept.extend([word, value()]);
                }
                _ => {
                    self.words.push(word.clone());
                    self.kept.push(word);
                }
            }
        }
    }

    /// A file that needs no change is left for nvcc to read, or to complain about.
    fn read_file(&mut self, file: &str, nesting: u32) {
        let words = fs::read_to_string(file).ok().and_then(|text| shlex::split(&text.replace('\r', "")));
        let kept = self.kept.len();
        let dropped = self.dropped;
        self.read(words.into_iter().flatten().map(OsString::from).collect(), nesting + 1);
        if self.dropped == dropped {
            self.kept.truncate(kept);
            self.kept.extend(["--options-file".into(), file.into()]);
        }
    }

    pub fn has(&self, flags: &[&str]) -> bool {
        self.words.iter().any(|word| flags.iter().any(|flag| word == flag))
    }

    /// The one whose code the simulated device would pick, though no older than the default.
    pub fn architecture(&self) -> Architecture {
        let nearest = self.named.iter().min_by_key(|named| (named.number > NEWEST, named.number.abs_diff(NEWEST)));
        nearest.filter(|named| named.number > Architecture::DEFAULT.number).cloned().unwrap_or(Architecture::DEFAULT)
    }

    /// The files that it compiles as CUDA.
    pub fn cuda_sources(&self) -> Vec<&Path> {
        if self.has(&["-M", "-MM", "--generate-dependencies", "-E", "--preprocess", "-dryrun", "--dryrun"]) {
            return Vec::new();
        }
        let all_are_cuda = self.has(&["-x=cu", "--x=cu", "-xcu"]) || self.has(&["-x", "--x"]) && self.has(&["cu"]);
        let extensions: &[&str] = if all_are_cuda { &["cu", "c", "cc", "cpp", "cxx", "C"] } else { &["cu"] };
        let is_source = |path: &&Path| path.extension().is_some_and(|own| extensions.iter().any(|cuda| own == *cuda));
        self.words.iter().map(Path::new).filter(is_source).filter(|path| path.is_file()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str) -> (String, String) {
        let line = Line::new(line.split(' ').map(OsString::from).collect());
        (line.kept.join(" ".as_ref()).into_string().unwrap(), line.architecture().to_string())
    }

    #[test]
    fn every_way_of_naming_an_architecture_is_replaced() {
        for (flags, architecture) in [
            ("-arch sm_13", "compute_75"),
            ("-arch=native -cudart static -dlto", "compute_75"),
            ("--gpu-architecture=compute_20 --gpu-code sm_20,sm_21", "compute_75"),
            ("-gencode arch=compute_35,code=\"sm_35,compute_35\" -gencode=arch=compute_86,code=sm_86", "compute_86"),
            ("--generate-code=arch=compute_120,code=[sm_120] -gencode arch=compute_80,code=lto_80", "compute_80"),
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
        fs::write(&endless, format!("-optf {endless}")).unwrap();
        let expected = format!("-DA=1 --options-file {plain} --options-file {endless}");
        assert_eq!(
            rewritten(&format!("-optf {old},{plain} --options-file={endless}")),
            (expected, "compute_80".into())
        );
    }
}
