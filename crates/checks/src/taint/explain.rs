//! Puts a used taint into words: the shuffle that made it, then its use.

use ir::Collective;
use machine::{Executable, Launch, Meeting, Position, WARP_SIZE};
use report::{Kind, Site};

use crate::describe::{demangle, site};
use crate::findings::Draft;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub position: Position,
    pub lane: usize,
    pub source: usize,
    pub absence: Absence,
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
    pub fn of(launch: &Launch, meeting: &Meeting, shuffle: &Collective, source: usize) -> Absence {
        match shuffle.members {
            _ if meeting.warp.index as usize * WARP_SIZE + source >= launch.threads_per_block() as usize => {
                Absence::Missing
            }
            _ if meeting.live & 1 << source == 0 => Absence::Exited,
            Some(_) => Absence::OutsideMask,
            None => Absence::Elsewhere,
        }
    }
}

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

pub(super) fn draft(executable: &Executable, origin: &Origin, usage: Site) -> Draft {
    let (why, help) = match origin.absence {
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
    let made = site(
        executable,
        origin.position,
        format!("lane {} reads from lane {}, which {why}", origin.lane, origin.source),
    );
    let message = "a value shuffled from a lane that took no part is used";
    Draft::new(Kind::InactiveLaneRead, demangle(&executable.kernel.name), message, vec![made, usage])
        .note("such a value is undefined; today's GPUs often give 0, which a sum hides")
        .help(format!(
            "{help}; or drop the value where its source is absent:\nvalue += source_takes_part ? shuffled : 0;"
        ))
}
