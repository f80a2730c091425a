//! A build keeps the architectures that it names, but for those that cannot be had.

use std::ffi::OsString;

use crate::nvcc::Architecture;
use crate::nvcc::command_line::{Argument, CommandLine};

const NAMING: [&str; 3] = ["-arch", "-code", "-gencode"];
/// Link-time optimisation leaves no PTX to rewrite.
const OPTIMISING: [&str; 3] = ["-dlto", "-lto", "-gen-opt-lto"];
const VOLTA: u32 = 70;

/// The words for an nvcc that knows nothing before `oldest`, and the names that have been replaced.
pub fn fitted(line: &CommandLine, oldest: u32, needs_volta: bool) -> (Vec<OsString>, Vec<String>) {
    let oldest = if needs_volta { oldest.max(VOLTA) } else { oldest };
    let newer = Architecture::OLDEST_COMMON.number.max(oldest);
    let mut words = Vec::from_iter(
        line.without(&[NAMING, OPTIMISING].concat()).into_iter().flat_map(|argument| argument.words.clone()),
    );
    let naming = Vec::from_iter(line.all().into_iter().filter(|argument| argument.is(&NAMING)));
    let too_old = |argument: &Argument| {
        let value = value(argument);
        let names = parts(&value).map(|(word, _)| word).filter(|word| number(word).is_some_and(|it| it < oldest));
        Vec::from_iter(names.map(String::from))
    };
    // `-arch` and `-code` must agree with each other.
    let is_pair_too_old = naming.iter().any(|argument| !argument.is(&["-gencode"]) && !too_old(argument).is_empty());
    for argument in &naming {
        let is_raised = if argument.is(&["-gencode"]) { !too_old(argument).is_empty() } else { is_pair_too_old };
        let fit = |(word, rest): (&str, &str)| match (word.split_once('_'), number(word)) {
            (Some((kind, _)), Some(own)) if is_raised && own < newer => format!("{kind}_{newer}{rest}"),
            _ => format!("{word}{rest}"),
        };
        let value = String::from_iter(parts(&value(argument)).map(fit)).replace("lto_", "sm_");
        words.extend(argument.flag.into_iter().flat_map(|flag| Argument::new(flag, &value).words));
    }
    let replaced = Vec::from_iter(naming.iter().flat_map(|argument| too_old(argument)));
    // With PTX, what replaces them runs on every later GPU.
    if !replaced.is_empty() || naming.is_empty() && needs_volta {
        words.push(format!("-gencode=arch=compute_{newer},code=compute_{newer}").into());
    }
    (words, replaced)
}

fn value(argument: &Argument) -> String {
    argument.value.as_ref().map(|value| value.to_string_lossy().into_owned()).unwrap_or_default()
}

/// Each word, and the punctuation after it.
fn parts(value: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_punctuation = |c: char| !c.is_alphanumeric() && c != '_';
    value.split_inclusive(is_punctuation).map(move |part| part.split_at(part.trim_end_matches(is_punctuation).len()))
}

fn number(name: &str) -> Option<u32> {
    Some(name.replace("lto_", "sm_").parse::<Architecture>().ok()?.number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(line: &str, oldest: u32, needs_volta: bool) -> String {
        let line = CommandLine::parse(line.split(' ').map(OsString::from), "".as_ref());
        fitted(&line, oldest, needs_volta).0.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn only_what_cannot_be_had_is_replaced() {
        let ptx = "-gencode=arch=compute_75,code=compute_75";
        assert_eq!(fit("a.cu -arch sm_60", 50, false), "a.cu -arch=sm_60");
        assert_eq!(fit("a.cu -arch=native", 75, true), "a.cu -arch=native");
        assert_eq!(fit("a.cu -arch sm_60", 50, true), format!("a.cu -arch=sm_75 {ptx}"));
        assert_eq!(fit("a.cu", 50, true), format!("a.cu {ptx}"));
        assert_eq!(
            fit("-arch=compute_30 -code=sm_52,sm_90", 50, false),
            format!("-arch=compute_75 -code=sm_75,sm_90 {ptx}")
        );
        assert_eq!(
            fit("-gencode arch=compute_35,code=[sm_35] -gencode arch=compute_60,code=lto_60 -dlto", 50, false),
            format!("-gencode=arch=compute_75,code=[sm_75] -gencode=arch=compute_60,code=sm_60 {ptx}")
        );
    }
}
