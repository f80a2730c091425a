//! What a program's output says of its own check.
//!
//! Only a plain statement such as `FAILED` is a failure by itself. Weaker words, such as "mismatch", count when one run
//! prints them and another does not. Neither counts in "0 failed" or "max error 1e-7".

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use report::{Frame, Site};

const MAX_SHAPES: usize = 1000;
const MAX_QUOTE: usize = 200;

/// A line with none of these needs no closer look.
const STEMS: [&str; 14] = [
    "fail", "error", "match", "wrong", "correct", "invalid", "bad", "corrupt", "differ", "equal", "assert", "pass",
    "success", "ok",
];

/// The patterns, in the order they are applied.
struct Patterns {
    colour: Regex,
    /// The 0 of "test 0 failed" counts nothing.
    numbered: Regex,
    /// These are cut out of a line.
    harmless: Vec<Regex>,
    trouble: Regex,
    failure: Regex,
    /// Make shows its commands, and a compiler its source.
    code: Regex,
    success: Regex,
    /// What glibc prints for a failed `assert`.
    assertion: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let regex = |pattern: &str| Regex::new(pattern).expect("the pattern is valid");
    let counted =
        "failed|failing|fails|failures?|errors?|mismatch(es|ed)?|wrong|incorrect|invalid|bad|corrupt(ed)?|differ";
    let things = "test|case|check|run|kernel|block|warp|thread|lane|element|index|row|iteration|round|trial|step|device|gpu|rank|stream|at";
    let contention = "attempts?|tries|retries|cas|steals?|swaps?|probes?|trylocks?";
    let measures =
        r"max|maximum|min|mean|avg|average|abs|absolute|rel|relative|rms|l1|l2|inf|norm|squared?|standard|rounding";
    let harmless = [
        format!(
            r#"\b(fail|{counted})(\s+([a-z]{{3,}}s|count|rate|code|found))?"?\s*[:=]?\s*(0+(\.0*)?%?|none|null|false|no error|(cuda)?success)\.?\s*($|[,;)|/}}]|(out )?of\b|[a-z]+\s*[:=])"#
        ),
        format!(r"(^|[^\w.])(0|no|zero|none|without)(\s*(/|of|out of)\s*\d+)?(\s+[a-z]{{3,}}s)?\s+({counted})\b"),
        format!(r"\b({measures})\.?\s+errors?\b"),
        r"\berrors?(\s+(norm|rate|is|of|was))?\s*[:=]?\s*-?(\d*\.\d|\d+e[-+]?\d)".into(),
        format!(
            r"\b(failed|failing)\s+({contention})\b|\b({contention})\s+(failures|failed\W+\d)|\d\s+({contention})\s+failed"
        ),
        r"\b(expected|should|must)(\s+to)?\s+fail\w*|.*\bas expected.*|.*\(expected\).*".into(),
        r"\bpass(ed)?\W+(or\W+)?fail(ed)?\b".into(),
    ];
    Patterns {
        colour: regex(r"\x1b\[[0-9;]*[A-Za-z]"),
        numbered: regex(&format!(r"(?i)\b({things})\s*#?0\b")),
        harmless: harmless.iter().map(|pattern| regex(&format!("(?i){pattern}"))).collect(),
        trouble: regex(&format!(r"(?i)\b(fail|assertion|{counted}|differs|not (ok|equal|correct|match)|n't match)\b")),
        failure: regex(concat!(
            r#"(^|\.\.|[^\w/"'.-])FAIL(ED|URE)?($|[^\w/"'=-])"#,
            r"|(?i:(^|\b(tests?|check|verification|validation|result))\W*\bfail(ed)?[\s!.]*$)"
        )),
        assertion: regex(r"^[^:]+: (.+?):(\d+): .*Assertion `(.*)' failed\.$"),
        code: regex(r"\|\||&&|\b(echo|grep|printf|puts)\b"),
        success: regex(
            r"\b(PASS|OK|SUCCESS)\b|(?i:\b(passed|correct|success(ful)?|match(es)?|ok)[\s!.\]]*$)|\bPASSED\b",
        ),
    }
});

/// The lines of a run's output that speak of its check.
#[derive(Default)]
pub struct Words {
    /// The user's own pattern for a failure, which takes the place of ours.
    fail_regex: Option<Regex>,
    /// The first line that says that the program has failed.
    pub failure: Option<String>,
    /// The first `assert` that has failed in host code.
    pub assertion: Option<Site>,
    /// The lines that speak of trouble, by what they are without their numbers: how many, and the first.
    troubles: BTreeMap<String, (u64, String)>,
    /// The first line that says that it has passed.
    success: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tone {
    Failure,
    Trouble,
    Success,
}

impl Words {
    pub fn new(fail_regex: Option<Regex>) -> Words {
        Words { fail_regex, ..Words::default() }
    }

    pub fn read(&mut self, line: &str) {
        if self.assertion.is_none() && line.contains("Assertion `") {
            self.assertion = failed_assertion(line.trim_end());
        }
        let tone = match &self.fail_regex {
            Some(regex) => (!line.is_empty() && regex.is_match(line.trim_end())).then_some(Tone::Failure),
            None => tone(line),
        };
        let Some(tone) = tone else { return };
        let quote: String = PATTERNS.colour.replace_all(line, "").trim().chars().take(MAX_QUOTE).collect();
        if tone == Tone::Success {
            self.success.get_or_insert(quote);
            return;
        } else if tone == Tone::Failure {
            self.failure.get_or_insert(quote.clone());
        }
        let words = quote.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.contains(char::is_numeric));
        let shape: String = words.collect();
        if self.troubles.len() < MAX_SHAPES || self.troubles.contains_key(&shape) {
            self.troubles.entry(shape).or_insert((0, quote)).0 += 1;
        }
    }

    /// Those of two streams together.
    pub fn join(mut self, other: Words) -> Words {
        for (shape, (count, line)) in other.troubles {
            self.troubles.entry(shape).or_insert((0, line)).0 += count;
        }
        let assertion = self.assertion.or(other.assertion);
        Words { assertion, failure: self.failure.or(other.failure), success: self.success.or(other.success), ..self }
    }

    /// Whether the output says at all how the program has fared.
    pub fn give_a_verdict(&self) -> bool {
        self.success.is_some() || self.failure.is_some()
    }

    /// How this output is worse than `usual`, in words that follow "the program".
    pub fn worse_than(&self, usual: &Words) -> Option<String> {
        let usual_count = |shape| usual.troubles.get(shape).map_or(0, |(count, _)| *count);
        match self.troubles.iter().find(|(shape, (count, _))| *count > usual_count(*shape)) {
            Some((shape, (_, line))) if usual_count(shape) > 0 => Some(format!("printed `{line}` more often")),
            Some((_, (_, line))) => Some(format!("printed `{line}`")),
            None if self.success.is_some() => None,
            None => usual.success.as_ref().map(|line| format!("no longer printed `{line}`")),
        }
    }
}

fn failed_assertion(line: &str) -> Option<Site> {
    let (_, [file, number, condition]) = PATTERNS.assertion.captures(line)?.extract();
    let frame = Frame { file: file.into(), line: number.parse().ok()?, ..Frame::default() };
    Some(Site::new(vec![frame], String::new(), format!("the host's assertion `{condition}` fails")))
}

fn tone(line: &str) -> Option<Tone> {
    let lower = line.to_ascii_lowercase();
    if !STEMS.iter().any(|stem| lower.contains(stem)) {
        return None;
    }
    let Patterns { colour, numbered, harmless, trouble, failure, code, success, .. } = &*PATTERNS;
    let mut line = colour.replace_all(line.trim(), "").into_owned();
    if trouble.is_match(&line) {
        line = numbered.replace_all(&line, "$1").into_owned();
        line = harmless.iter().fold(line, |line, pattern| pattern.replace_all(&line, " ").into_owned());
    }
    match () {
        () if failure.is_match(&line) && !code.is_match(&line) => Some(Tone::Failure),
        () if trouble.is_match(&line) => Some(Tone::Trouble),
        () => success.is_match(&line).then_some(Tone::Success),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_tones(lines: &str, tones: &[Option<Tone>]) {
        let odd = lines.lines().map(|line| (line.trim(), tone(line))).filter(|(_, tone)| !tones.contains(tone));
        assert_eq!(Vec::from_iter(odd), []);
    }

    #[test]
    fn a_plain_statement_is_a_failure() {
        let lines = "FAIL
            Result = FAIL
            Verifying...FAILED
            [  FAILED  ] Reduce.Sum (3 ms)
            \x1b[31mFAIL\x1b[0m: 3 of 8
            Test 0 FAILED
            sum = 0 FAIL
            FAIL: 0 != 32
            CAS test FAILED
            5 PASSED, 2 FAILED
            max error 0.5 FAILED
            Test failed!
            Failed";
        assert_tones(lines, &[Some(Tone::Failure)]);
    }

    #[test]
    fn weaker_words_are_only_trouble() {
        let lines = r#"mismatch at 0: 1 != 2
            3 errors
            errors: 10
            10 tests failed out of 20
            Error: expected 4, got 0
            the result is wrong
            Results do not match
            not ok 2 - scan
            {"status": "FAIL"}
            ./tests || echo FAIL
            failed to open the cache, so there is none
            entering tests/FAIL/a"#;
        assert_tones(lines, &[Some(Tone::Trouble)]);
    }

    #[test]
    fn counts_of_nothing_and_measurements_are_no_trouble() {
        let lines = r#"12 passed, 0 failed
            100% tests passed, 0 tests failed out of 2
            0/10 FAILED
            # FAIL:  0
            PASSED: 3 FAILED: 0 SKIPPED: 1
            failed tests: 0
            {"failures": 0, "time": 3}
            No errors found
            cudaGetLastError: no error
            last error: no error
            max error 0
            Max abs error: 3.2e-07
            error = 0.000013
            failed attempts: 17
            CAS failures: 31
            launch FAILED as expected
            XFAIL test_error_path
            name  PASS/FAIL
            kernel took 0.41 ms"#;
        assert_tones(lines, &[None, Some(Tone::Success)]);
    }

    #[test]
    fn output_is_worse_for_a_new_trouble_or_a_lost_success() {
        let words = |text: &str| {
            let mut words = Words::default();
            text.lines().for_each(|line| words.read(line));
            words
        };
        let worse = |text, usual| words(text).worse_than(&words(usual));
        assert_eq!(worse("error 7 after 12 ms\nPASS", "error 9 after 3 ms\nPASS"), None);
        assert_eq!(worse("2 errors", "0 errors").unwrap(), "printed `2 errors`");
        assert_eq!(worse("FAIL\nFAIL", "FAIL\nPASS").unwrap(), "printed `FAIL` more often");
        assert_eq!(worse("nope", "All correct.").unwrap(), "no longer printed `All correct.`");
    }
}
