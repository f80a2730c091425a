//! A schedule as a short text. Users store these, so what one means must never change.
//!
//! ```text
//! token   = choices | version ":" launch ":" model ["+fallthrough"] ":" choices
//! version = "w1" | "w2"
//! launch  = fingerprint "." ordinal
//! choices = "late" | "lockstep" | pattern | "seed-" seed "-" length | delay {"," delay}
//! delay   = block "." warp "." lanes "." step
//! ```
//!
//! Choices alone are for every launch, and an ordinal of 0 for every one with the fingerprint. In `w2` lanes can be held
//! at counted barriers too, and in `w1` not. `late` is for the device, which holds back a whole piece of work: a launch, a
//! copy or a fill, by a fingerprint of its own.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use ir::Kernel;
use machine::{Held, Launch, Mask, Model, Point, Strategy};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Delay, FixedDelays, Pattern, Priorities};

const FALLTHROUGH: &str = "+fallthrough";

/// One launch of a program: the kernel and shape that it has, and which of those launches it is, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchName {
    pub fingerprint: u32,
    pub ordinal: u64,
}

/// A schedule, as users store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Token {
    pub launch: Option<LaunchName>,
    /// These two say nothing unless there is a launch.
    pub model: Model,
    pub fallthrough_first: bool,
    pub(crate) choices: Choices,
    pub(crate) version: Version,
}

/// Which instructions a token counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    W1 = 1,
    W2 = 2,
}

/// A strategy that knows only the points of `w1`.
struct W1(Box<dyn Strategy>);

/// The part of a token that makes a strategy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choices {
    Late,
    Delays(Vec<Delay>),
    Pattern(Pattern),
    Priorities { seed: u64, length: u32 },
}

impl LaunchName {
    /// For a `late` token. `name` is a kernel's mangled one, or says what other work it is.
    pub fn fingerprint_of_work(name: &str) -> u32 {
        xxh3_64(name.as_bytes()) as u32
    }

    /// It survives adding a barrier or moving the source, so that a token can test a repair.
    pub(crate) fn fingerprint(kernel: &Kernel, launch: &Launch) -> u32 {
        let points = kernel.code.iter().map(|instruction| instruction.op.points()).sum();
        let numbers = launch.grid.into_iter().chain(launch.block).chain([points]).flat_map(u32::to_le_bytes);
        xxh3_64(&kernel.name.bytes().chain(numbers).collect::<Vec<u8>>()) as u32
    }
}

impl Token {
    /// Makes one piece of work run as late as the program's waits allow.
    pub fn late(work: LaunchName, model: Model) -> Token {
        Token { launch: Some(work), model, fallthrough_first: false, choices: Choices::Late, version: Version::W2 }
    }

    pub fn makes_late(&self, work: LaunchName) -> bool {
        self.choices == Choices::Late && self.is_for(work)
    }

    fn is_for(&self, launch: LaunchName) -> bool {
        self.launch.is_none_or(|own| own == launch || own == LaunchName { ordinal: 0, ..launch })
    }

    /// Whether it names a launch in the way of the first release, whose GPU the program must then see.
    pub fn is_w1(&self) -> bool {
        self.version == Version::W1
    }

    /// The same for every launch of its kernel and shape.
    pub fn for_all_alike(&self) -> Token {
        Token { launch: self.launch.map(|launch| LaunchName { ordinal: 0, ..launch }), ..self.clone() }
    }

    /// `None` if the token is for another launch.
    pub(crate) fn strategy(&self, launch: LaunchName) -> Option<Box<dyn Strategy>> {
        (self.choices != Choices::Late && self.is_for(launch))
            .then(|| if self.is_w1() { Box::new(W1(self.choices.strategy())) } else { self.choices.strategy() })
    }
}

impl Strategy for W1 {
    fn hold(&mut self, point: &Point) -> Mask {
        self.0.hold(point)
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        self.0.release(held)
    }

    fn is_spent(&self) -> bool {
        self.0.is_spent()
    }

    fn holds_at_barriers(&self) -> bool {
        false
    }
}

impl Choices {
    pub fn strategy(&self) -> Box<dyn Strategy> {
        match *self {
            Choices::Late => Box::new(FixedDelays::new(&[])),
            Choices::Delays(ref delays) => Box::new(FixedDelays::new(delays)),
            Choices::Pattern(pattern) => Box::new(pattern.begin()),
            Choices::Priorities { seed, length } => Box::new(Priorities::new(seed, length)),
        }
    }

    fn parse(text: &str) -> Option<Choices> {
        if text == "lockstep" {
            return Some(Choices::Delays(Vec::new()));
        } else if text == "late" {
            return Some(Choices::Late);
        } else if let Some(numbers) = text.strip_prefix("seed-") {
            let (seed, length) = numbers.split_once('-').unwrap_or((numbers, "1000"));
            return Some(Choices::Priorities { seed: seed.parse().ok()?, length: length.parse().ok()? });
        }
        let delay = |text: &str| {
            let [block, warp, lanes, step] = text.split('.').collect::<Vec<_>>()[..] else { return None };
            let lanes = u32::from_str_radix(lanes, 16).ok().filter(|lanes| *lanes != 0)?;
            Some(Delay { block: block.parse().ok()?, warp: warp.parse().ok()?, lanes, step: step.parse().ok()? })
        };
        Pattern::named(text)
            .map(Choices::Pattern)
            .or_else(|| text.split(',').map(delay).collect::<Option<_>>().map(Choices::Delays))
    }
}

impl Display for LaunchName {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{:08x}.{}", self.fingerprint, self.ordinal)
    }
}

impl Display for Token {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if let Some(launch) = self.launch {
            write!(
                out,
                "w{}:{launch}:{}{}:",
                self.version as u32,
                self.model.name(),
                if self.fallthrough_first { FALLTHROUGH } else { "" }
            )?;
        }
        match &self.choices {
            Choices::Late => out.write_str("late"),
            Choices::Delays(delays) if delays.is_empty() => out.write_str("lockstep"),
            Choices::Delays(delays) => {
                let text = |Delay { block, warp, lanes, step }: &Delay| format!("{block}.{warp}.{lanes:x}.{step}");
                out.write_str(&delays.iter().map(text).collect::<Vec<_>>().join(","))
            }
            Choices::Pattern(pattern) => out.write_str(&pattern.name()),
            Choices::Priorities { seed, length } => write!(out, "seed-{seed}-{length}"),
        }
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Token, String> {
        let for_one_launch = |version, launch: &str, model: &str, choices| {
            let (fingerprint, ordinal) = launch.split_once('.')?;
            let launch =
                LaunchName { fingerprint: u32::from_str_radix(fingerprint, 16).ok()?, ordinal: ordinal.parse().ok()? };
            let fallthrough_first = model.ends_with(FALLTHROUGH);
            let model = Model::named(model.trim_end_matches(FALLTHROUGH))?;
            Some(Token { launch: Some(launch), model, fallthrough_first, version, choices: Choices::parse(choices)? })
        };
        let token = match text.trim().split(':').collect::<Vec<_>>()[..] {
            ["w1", launch, model, choices] => for_one_launch(Version::W1, launch, model, choices),
            ["w2", launch, model, choices] => for_one_launch(Version::W2, launch, model, choices),
            [version, _, ..]
                if version
                    .strip_prefix('w')
                    .and_then(|number| number.parse().ok())
                    .is_some_and(|number: u32| number > 2) =>
            {
                return Err("this warpcheck knows only tokens of versions w1 and w2".into());
            }
            [choices] if choices != "late" => Choices::parse(choices).map(|choices| Token {
                launch: None,
                model: Model::default(),
                fallthrough_first: false,
                version: Version::W2,
                choices,
            }),
            _ => None,
        };
        token.ok_or("expected a token from a report, or lockstep, turns, reverse, split, split-down or seed-N".into())
    }
}

impl From<Token> for String {
    fn from(token: Token) -> String {
        token.to_string()
    }
}

impl TryFrom<String> for Token {
    type Error = String;

    fn try_from(text: String) -> Result<Token, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_print_as_they_parse() {
        for text in [
            "lockstep",
            "split-down",
            "seed-3-70",
            "w1:00c0ffee.2:pascal+fallthrough:lockstep",
            "w1:12345678.1:volta:3.1.ffff0000.9,0.0.1.0",
            "w1:12345678.1:volta:turns@4",
            "w2:12345678.1:volta:ascending@all",
        ] {
            assert_eq!(text.parse::<Token>().unwrap().to_string(), text);
        }
        for text in ["", "w1:", "w1:1.1:volta:0.0.0.0", "w1:1.1:kepler:turns", "w3:1.1:volta:turns", "seed-", "turns@"]
        {
            assert!(text.parse::<Token>().is_err(), "{text}");
        }
    }
}
