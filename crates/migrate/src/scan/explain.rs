//! Puts a suspect into words.

use report::{Awaited, Detail, Finding, MissingOrder, Race, RaceScope, Severity};

use super::{Doubt, Rule, Suspect};

impl Suspect {
    pub fn severity(&self) -> Severity {
        if self.doubt.is_none() { Severity::Error } else { Severity::Warning }
    }

    pub fn finding(&self, kernel: &str) -> Finding {
        let subject = &self.subject;
        let (message, help) = match self.rule {
            Rule::Race => (
                format!("lanes of one warp talk through {subject} with nothing between them"),
                "put `__syncwarp()` between the two accesses, where both lanes reach it",
            ),
            Rule::Overwrite => (
                format!("lanes of one warp write the same bytes of {subject} at once"),
                "let one lane write each address, or use an atomic",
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
            kind: self.rule.kind(),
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
                Rule::Race => self.race(MissingOrder::Barrier),
                Rule::Overwrite => self.race(MissingOrder::SingleWriter),
                Rule::OutsideMask | Rule::AbsentLane | Rule::Barrier => Detail::None,
            },
        }
    }

    fn race(&self, missing: MissingOrder) -> Detail {
        Detail::Race(Race { scope: RaceScope::Warp, accesses: self.accesses, missing })
    }
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Uniform => "each access has one address for the whole warp, as in code meant for one thread",
        Doubt::Loaded => "it hangs on values in memory",
        Doubt::Arguments => "it takes particular arguments",
        Doubt::Shape => "it takes a block of a particular size",
        Doubt::Order => "a flag, a computed mask or code that was not analysed may order the accesses",
        Doubt::Intent => "the result may not depend on it",
    }
}
