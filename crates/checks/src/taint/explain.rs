//! Puts a used taint into words: the shuffle or the load that made it, then its use.

use std::hash::{Hash, Hasher};

use ir::{Collective, demangle};
use machine::{CollectiveEvent, Executable, Launch, Position, WARP_SIZE};
use report::{Kind, Lanes, Severity, Site};

use crate::context::site;
use crate::findings::Draft;

/// Where an undefined value was made.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub position: Position,
    pub reason: Reason,
    pub seen: FirstSeen,
}

/// Who made a taint first. It tells no two origins apart, or there would be some for every warp.
#[derive(Clone)]
pub(super) struct FirstSeen(pub Lanes);

impl PartialEq for FirstSeen {
    fn eq(&self, _: &FirstSeen) -> bool {
        true
    }
}

impl Eq for FirstSeen {}

impl Hash for FirstSeen {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Why it is undefined.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    Shuffle {
        lane: usize,
        source: usize,
        absence: Absence,
    },
    /// A read of a place, by its name.
    NeverWritten(String),
    /// A variable that has no first value.
    NeverSet,
}

impl Origin {
    pub fn kind(&self) -> Kind {
        match self.reason {
            Reason::Shuffle { .. } => Kind::InactiveLaneRead,
            Reason::NeverWritten(_) | Reason::NeverSet => Kind::UninitializedRead,
        }
    }
}

/// Why a shuffle's source lane took no part.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Absence {
    Missing,
    Exited,
    OutsideMask,
    Elsewhere,
}

impl Absence {
    pub fn of(launch: &Launch, event: &CollectiveEvent, shuffle: &Collective, source: usize) -> Absence {
        match shuffle.members {
            _ if event.warp.index as usize * WARP_SIZE + source >= launch.threads_per_block() as usize => {
                Absence::Missing
            }
            _ if event.live & 1 << source == 0 => Absence::Exited,
            Some(_) => Absence::OutsideMask,
            None => Absence::Elsewhere,
        }
    }
}

/// What makes an undefined value matter.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Branch,
    Address,
    Mask,
    Atomic,
    Print,
    Host,
}

impl Use {
    pub fn words(self) -> &'static str {
        match self {
            Use::Branch => "the undefined value decides a branch here",
            Use::Address => "the undefined value decides an address here",
            Use::Mask => "the undefined value becomes a mask here",
            Use::Atomic => "the undefined value feeds an atomic here",
            Use::Print => "the undefined value is printed here",
            Use::Host => "the undefined value is stored here, and reaches the host",
        }
    }
}

pub(super) fn draft(executable: &Executable, origin: &Origin, usage: Site, severity: Severity) -> Draft {
    match &origin.reason {
        &Reason::Shuffle { lane, source, absence } => shuffled(executable, origin, [lane, source], absence, usage),
        Reason::NeverSet => {
            let made = site(executable, origin.position, "this reads a variable that may have no value yet");
            let sites = if made.same_line(&usage) { vec![usage] } else { vec![made, usage] };
            let verb = if severity == Severity::Error { "used" } else { "copied to the host" };
            let message = format!("a variable that nothing set is {verb}");
            let mut draft = Draft::new(Kind::UninitializedRead, demangle(&executable.kernel.name), message, sites)
                .note("its register holds whatever was left there: often zero in a test, and anything later on")
                .help("give the variable a first value where it is declared");
            draft.finding.severity = severity;
            draft
        }
        Reason::NeverWritten(object) => {
            let made = site(executable, origin.position, "this reads bytes that nothing has written")
                .by(origin.seen.0.clone());
            let sites = if made.instruction == usage.instruction && made.same_line(&usage) {
                vec![usage]
            } else {
                vec![made, usage]
            };
            let (verb, note) = match severity {
                Severity::Error => {
                    ("used", "such memory holds whatever was left there: often zeros in a test, and anything later on")
                }
                _ => ("copied to the host", "that is harmless if it is padding, or if the host ignores it"),
            };
            let message = format!("a value from {object} that nothing wrote is {verb}");
            let mut draft = Draft::new(Kind::UninitializedRead, demangle(&executable.kernel.name), message, sites)
                .note(note)
                .help("write these bytes first, or keep the read to the part that was written");
            (draft.finding.severity, draft.subject) = (severity, object.clone());
            draft
        }
    }
}

/// Memory that the host copies out, although nothing has written some of it.
pub(super) fn copied_unwritten(offset: usize, size: u64) -> Draft {
    let message = "device memory that nothing wrote is copied to the host";
    let mut draft = Draft::new(Kind::UninitializedRead, String::new(), message, Vec::new())
        .note(format!("first at byte {offset} of an allocation of {size} bytes; that is harmless if it is padding, or if the host ignores it"));
    draft.finding.severity = Severity::Warning;
    draft
}

fn shuffled(
    executable: &Executable,
    origin: &Origin,
    [lane, source]: [usize; 2],
    absence: Absence,
    usage: Site,
) -> Draft {
    let (why, help) = match absence {
        Absence::Missing => (
            "does not exist in this block",
            "round the block up to whole warps and give the extra lanes a neutral value",
        ),
        Absence::Exited => (
            "has exited",
            "keep every lane running until the last shuffle, with a neutral value in place of returning early",
        ),
        Absence::OutsideMask => ("is not in the mask", "let the source lane take part, and name it in the mask"),
        Absence::Elsewhere => {
            ("is not at this instruction", "use the `_sync` form, with a mask that names the source lane")
        }
    };
    let made = site(executable, origin.position, format!("lane {lane} reads from lane {source}, which {why}"))
        .by(origin.seen.0.clone());
    let message = "a value shuffled from a lane that took no part is used";
    Draft::new(Kind::InactiveLaneRead, demangle(&executable.kernel.name), message, vec![made, usage])
        .note("such a value is undefined; today's GPUs often give 0, which a sum hides")
        .help(format!(
            "{help}; or drop the value where its source is absent:\nvalue += source_takes_part ? shuffled : 0;"
        ))
}
