//! Puts a suspect into words.

use report::{Awaited, Detail, Finding, Kind, Race, RaceScope, Severity};

use super::{Doubt, Rule, Suspect};

impl Suspect {
    pub fn severity(&self) -> Severity {
        if self.doubt.is_none() { Severity::Error } else { Severity::Warning }
    }

    pub fn finding(&self, kernel: &str) -> Finding {
        let subject = &self.subject;
        let threads = match self.scope {
            RaceScope::Warp => "lanes of one warp",
            RaceScope::Block => "warps of one block",
            RaceScope::Grid => "different blocks",
        };
        let (message, help) = match self.rule {
            Rule::Race => match self.scope {
                RaceScope::Warp => (
                    format!("lanes of one warp talk through {subject} with nothing between them"),
                    "put `__syncwarp()` between the two accesses, where both lanes reach it",
                ),
                RaceScope::Block => (
                    format!("warps of one block talk through {subject} with no barrier between them"),
                    "put `__syncthreads()` between the two accesses, where every thread of the block reaches it",
                ),
                RaceScope::Grid => (
                    format!("threads of different blocks talk through {subject}, and no barrier orders blocks"),
                    "write to another buffer than the one that is read, or make the second access in a later launch",
                ),
            },
            Rule::Overwrite => (
                format!("{threads} write the same bytes of {subject} at once"),
                "let one thread write each address, or use an atomic",
            ),
            Rule::LostUpdate => (
                format!("{threads} update the same bytes of {subject}, and lose each other's updates"),
                "use an atomic, such as `atomicAdd`, or let one thread make the update. No barrier mends this",
            ),
            Rule::CopyInFlight => (
                format!("a thread reads {subject} while an asynchronous copy writes it"),
                "let the thread that began the copy commit it and wait for it before the read. No barrier waits for a copy",
            ),
            Rule::Maskless => (
                "a shuffle or a vote has no mask".into(),
                "use the `_sync` form, with a mask that follows from the branches around it",
            ),
            Rule::ActiveMask => (
                "`__activemask()` stands for the lanes that take part".into(),
                "take the mask before the branch, with `__ballot_sync` on its condition",
            ),
            Rule::OutsideMask => (
                format!("a lane passes the mask {subject}, which does not name it"),
                "set a bit for each lane that makes the call; bit 0 is lane 0, and 0xffffffff is the whole warp",
            ),
            Rule::HeldBack => (
                format!("the mask {subject} names lanes that do not come"),
                "take the mask before the branch, with `__ballot_sync` on its condition",
            ),
            Rule::AbsentLane => (
                "a value shuffled from an absent lane is used".into(),
                "keep every lane in the shuffle, with a neutral value for those past the end",
            ),
            Rule::Barrier => (
                "threads of one block wait at different barriers".into(),
                "move the barrier out of the thread-dependent branch or loop",
            ),
        };
        Finding {
            kind: self.kind(),
            severity: self.severity(),
            kernel: kernel.into(),
            message,
            sites: self.sites.clone(),
            notes: self.doubt.map(|doubt| format!("only a warning, because {}", reason(doubt))).into_iter().collect(),
            help: Some(help.into()),
            count: 1,
            witness: None,
            routes: Vec::new(),
            detail: match self.rule {
                Rule::Maskless => Detail::Maskless,
                Rule::ActiveMask => Detail::ActiveMask,
                Rule::HeldBack => Detail::Deadlock(Awaited::Lanes),
                rule => rule.missing().map_or(Detail::None, |missing| {
                    Detail::Race(Race { scope: self.scope, accesses: self.accesses, missing })
                }),
            },
        }
    }

    fn kind(&self) -> Kind {
        match self.rule {
            Rule::Race | Rule::Overwrite | Rule::LostUpdate if self.scope == RaceScope::Warp => Kind::LockstepRace,
            Rule::Race | Rule::Overwrite | Rule::LostUpdate | Rule::CopyInFlight => Kind::DataRace,
            Rule::Maskless | Rule::ActiveMask => Kind::ConvergenceAssumed,
            Rule::OutsideMask | Rule::HeldBack => Kind::InvalidMask,
            Rule::AbsentLane => Kind::InactiveLaneRead,
            Rule::Barrier => Kind::BarrierDivergence,
        }
    }

    /// Of races on the same lines, the advice for the greatest mends them all, and that for a lesser one would hide it.
    pub fn gravity(&self) -> (u8, RaceScope) {
        let remedy = match self.rule {
            Rule::LostUpdate => 2,
            Rule::CopyInFlight => 1,
            _ => 0,
        };
        (remedy, self.scope)
    }
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Launch => "it takes a launch of several warps",
        Doubt::Uniform => "each access has one address for the whole warp, as in code meant for one thread",
        Doubt::Loaded => "it hangs on values in memory",
        Doubt::Arguments => "it takes particular arguments",
        Doubt::Shape => "it takes a block of a particular size or shape",
        Doubt::Order => "a flag, a computed mask or code that was not analysed may order the accesses",
        Doubt::Intent => "the result may not depend on it",
    }
}
