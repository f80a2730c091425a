//! Turns what the faults need into edits, or into advice where no edit would be safe.

mod fences;
mod gates;
mod intrinsics;
mod masks;
mod order;
mod split;
mod steps;

use report::{AccessKind, Frame, Site};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edits::Edits;
use super::source::{Code, Project};
use super::uniformity::{Scope, Uniformities};
pub use intrinsics::leftover_maskless;
pub use split::NEEDS_ATOMICS;

/// What the user should do, since we will not.
pub type Advice = String;

/// What it would take to mend a fault.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Order(Race),
    /// Fences around the signal that passes between two accesses.
    Fences([Site; 2]),
    /// The right mask for the intrinsics on these lines.
    Mask(Vec<Site>),
    /// The same, for an intrinsic that has a wrong one.
    OtherMask(Site),
    Advice(Advice),
}

/// Two accesses that need a `__syncwarp` or a `__syncthreads` between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Race {
    /// In the order in which they are meant to happen.
    pub sides: [Site; 2],
    pub writes: [bool; 2],
    pub scope: Scope,
    /// How many repairs have left it standing. Each further one looks for its cause in a wider loop.
    pub attempts: usize,
}

/// The edits that meet some needs, and the variables that those have added.
pub struct Repair<'p, 'a> {
    project: &'p Project<'a>,
    uniformities: &'p Uniformities<'p, 'a>,
    /// Whether edits must compile as C++98.
    for_cuda8: bool,
    pub edits: Edits<'a>,
    /// The variables that have been added, by function.
    names: FxHashSet<(Option<Code<'a>>, String)>,
    /// The variables that hold the value of a condition.
    hoisted: FxHashMap<Code<'a>, String>,
    /// The variables that hold the lanes for which a condition is true or false, or that are still in a loop.
    masks: FxHashMap<(Code<'a>, bool), String>,
    /// The parameters through which functions get their mask.
    parameters: FxHashMap<Code<'a>, String>,
    /// A temporary of this type that a block's later statements may use again.
    temporaries: FxHashMap<(Code<'a>, String), String>,
    /// The statements that have got a fence, and whether it is after them.
    fenced: FxHashSet<(Code<'a>, bool)>,
}

impl<'p, 'a> Repair<'p, 'a> {
    /// Each need comes with a tag, and the error has that of the first one that cannot be met.
    pub fn new(
        project: &'p Project<'a>,
        uniformities: &'p Uniformities<'p, 'a>,
        needs: &[(usize, &Need)],
        for_cuda8: bool,
    ) -> Result<Self, (usize, Advice)> {
        let mut repair = Repair {
            project,
            uniformities,
            for_cuda8,
            edits: Edits::default(),
            names: Default::default(),
            hoisted: Default::default(),
            masks: Default::default(),
            parameters: Default::default(),
            temporaries: Default::default(),
            fenced: Default::default(),
        };
        let mut races = Vec::new();
        for &(tag, need) in needs {
            let outcome = match need {
                Need::Order(race) => {
                    races.push((tag, race));
                    continue;
                }
                Need::Fences(sides) => repair.fence(sides),
                Need::Mask(sites) => repair.give_masks(sites),
                Need::OtherMask(site) => repair.correct_mask(site),
                Need::Advice(advice) => Err(advice.clone()),
            };
            outcome.map_err(|advice| (tag, advice))?;
        }
        repair.order(&races)?;
        Ok(repair)
    }

    /// A name that the function around `place` does not use.
    fn fresh_name(&mut self, stem: &str, place: Code<'a>) -> String {
        let function = place.function();
        let mut names = (1..).map(|number| if number == 1 { stem.into() } else { format!("{stem}{number}") });
        let is_used = |name: &str| {
            !self.project.macros(name).is_empty()
                || function.unwrap_or(place).descendants().any(|word| word.text() == name)
        };
        names.find(|name| !is_used(name) && self.names.insert((function, name.clone()))).expect("numbers never end")
    }

    fn statement(&self, frame: &Frame, access: Option<AccessKind>) -> Result<Code<'a>, Advice> {
        let statement = self
            .project
            .statement(frame, access)
            .filter(|statement| !statement.head().iter().any(|part| part.node.has_error()));
        statement.ok_or_else(|| {
            format!(
                "edit {}:{} by hand: it is not in a function of your own that can be parsed without expanding macros",
                frame.file, frame.line
            )
        })
    }
}

/// The user's frames, outermost first.
fn frames(site: &Site) -> Vec<&Frame> {
    let users: Vec<&Frame> = site.chain.iter().rev().filter(|frame| frame.is_users()).collect();
    if users.is_empty() { vec![&site.frame] } else { users }
}

fn in_macro(definition: Code, edit: &str) -> Advice {
    let name = definition.field("name").map_or("", Code::text);
    let file = definition.source.file.path.file_name().unwrap_or_default().display();
    format!(
        "the code is in the macro `{name}` ({file}:{}), and an edit there would reach every use of it. Make it an \
         inline function and run `warpcheck fix` again, or {edit}",
        definition.line()
    )
}
