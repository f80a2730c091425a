//! Which launches are checked. The options and their meanings are compute-sanitizer's.

use std::str::FromStr;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use ir::demangle;

/// Which launches are checked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// If there are none, every kernel is wanted.
    pub kernels: Vec<KernelNames>,
    pub excluded: Vec<KernelNames>,
    /// These two count the launches whose kernels are wanted. A count of 0 is no limit.
    pub skip: u64,
    pub count: u64,
}

/// The tests that one option puts to a kernel's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct KernelNames {
    text: String,
    tests: Vec<Test>,
}

/// All but the first are of the mangled name.
#[derive(Clone, Debug)]
enum Test {
    Written(String),
    Whole(String),
    Part(String),
    Regex(Regex),
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.excluded.is_empty() && (self.skip, self.count) == (0, 0)
    }

    pub fn wants(&self, mangled: &str) -> bool {
        let is_among = |all: &[KernelNames]| all.iter().flat_map(|names| &names.tests).any(|test| test.passes(mangled));
        (self.kernels.is_empty() || is_among(&self.kernels)) && !is_among(&self.excluded)
    }

    /// `wanted` counts the launches so far whose kernels were.
    pub(crate) fn admits(&self, mangled: &str, wanted: &mut u64) -> bool {
        self.wants(mangled) && {
            *wanted += 1;
            *wanted > self.skip && (self.count == 0 || *wanted - self.skip <= self.count)
        }
    }
}

/// A kernel answers to its name with or without its namespaces and template arguments.
pub fn answers_to(kernel: &str, name: &str) -> bool {
    let bare = kernel.split('<').next().unwrap_or(kernel);
    [kernel, bare, bare.rsplit("::").next().unwrap_or(bare)].contains(&name)
}

impl Test {
    fn passes(&self, mangled: &str) -> bool {
        match self {
            Test::Written(name) => mangled == name || answers_to(&demangle(mangled), name),
            Test::Whole(name) => mangled == name,
            Test::Part(part) => mangled.contains(part),
            Test::Regex(regex) => regex.is_match(mangled),
        }
    }
}

impl FromStr for KernelNames {
    type Err = String;

    /// A template's arguments and a regular expression may hold commas, so these run to the end.
    fn from_str(text: &str) -> Result<KernelNames, String> {
        let mut tests = Vec::new();
        let mut rest = Some(text);
        while let Some(pairs) = rest.take() {
            let mut until_comma = |value: &'_ str| {
                rest = pairs.split_once(',').map(|(_, others)| others);
                let value = value.split(',').next().filter(|value| !value.is_empty());
                value.map(String::from).ok_or("a key needs a value after its `=`")
            };
            tests.push(match pairs.split_once('=') {
                Some(("kne" | "kernel_name", value)) => Test::Whole(until_comma(value)?),
                Some(("kns" | "kernel_substring", value)) => Test::Part(until_comma(value)?),
                Some(("regex", value)) => Test::Regex(Regex::new(value).map_err(|error| error.to_string())?),
                None if tests.is_empty() && !pairs.is_empty() => Test::Written(pairs.into()),
                _ => return Err("expected a kernel's name, or kne=MANGLED, kns=SUBSTRING or regex=REGEX".into()),
            });
        }
        Ok(KernelNames { text: text.into(), tests })
    }
}

impl From<KernelNames> for String {
    fn from(names: KernelNames) -> String {
        names.text
    }
}

impl TryFrom<String> for KernelNames {
    type Error = String;

    fn try_from(text: String) -> Result<KernelNames, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `lib::sum<int, 4>`, `fill` and `fill_all`, twice over.
    const LAUNCHES: [&str; 3] = ["_ZN3lib3sumIiLi4EEEvPT_", "_Z4fillPi", "_Z8fill_allPi"];

    fn admitted(kernels: &[&str], excluded: &[&str], skip: u64, count: u64) -> Vec<usize> {
        let parsed = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
        let filter = Filter { kernels: parsed(kernels), excluded: parsed(excluded), skip, count };
        let mut wanted = 0;
        (0..6).filter(|launch| filter.admits(LAUNCHES[launch % 3], &mut wanted)).collect()
    }

    #[test]
    fn keys_test_the_mangled_name_and_add_up() {
        for name in
            ["sum", "lib::sum", "lib::sum<int, 4>", LAUNCHES[0], "regex=^_ZN.{1,10}Li4", "kernel_substring=3sum"]
        {
            assert_eq!(admitted(&[name], &[], 0, 0), [0, 3], "{name}");
        }
        assert_eq!(admitted(&["fill"], &[], 0, 0), [1, 4]);
        assert!(admitted(&["kne=fill", "kns=lib::"], &[], 0, 0).is_empty());
        assert_eq!(admitted(&["kne=_Z4fillPi,kns=sum"], &[], 0, 0), [0, 1, 3, 4]);
        assert_eq!(admitted(&["kns=fill"], &["kns=all"], 0, 0), [1, 4]);
    }

    #[test]
    fn only_wanted_launches_are_counted() {
        assert_eq!(admitted(&[], &["sum"], 1, 2), [2, 4]);
        assert_eq!(admitted(&[], &[], 4, u64::MAX), [4, 5]);
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in ["", "kns=", "kns=a,", "kns=a,b", "name=a", "regex=("] {
            assert!(text.parse::<KernelNames>().is_err(), "{text}");
        }
    }
}
