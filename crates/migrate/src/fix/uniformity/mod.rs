//! Which tests in the source come out the same in a whole warp or block. What is not known to do so varies.
//!
//! C++ can set a variable in too many ways for its text to tell, and line tables are too rough to find a test in
//! optimised code. So a copy of the source gets a `mark` on each test and is compiled, and the IR's divergence analysis
//! gives a `reading` at each mark. Only what is `plain` at a glance needs no compiler.

mod mark;
mod plain;
mod reading;

use std::cell::RefCell;

use ir::Uniformity;
use report::{Frame, NoVerdict};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Builder;
use super::source::{Code, Project};
pub use reading::{Reading, readings};

/// The threads that a value is the same in, or that a sync joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Warp,
    Block,
}

impl Scope {
    fn is_within(self, uniformity: Uniformity) -> bool {
        uniformity >= if self == Scope::Warp { Uniformity::Warp } else { Uniformity::Block }
    }
}

/// What the compiler has told about the tests and the blocks of some functions.
pub struct Uniformities<'p, 'a> {
    project: &'p Project<'a>,
    marked: FxHashSet<Code<'a>>,
    /// The functions that a kernel is known to run. If their marks do not turn up, the source was misread.
    in_use: FxHashSet<Code<'a>>,
    /// The functions that have been asked about, and are not marked yet.
    wanted: RefCell<Vec<Code<'a>>>,
    /// One for each copy that the compiler made of a test or a block. `None` if the marked source did not build.
    readings: Option<FxHashMap<Code<'a>, Vec<Reading>>>,
}

impl<'p, 'a> Uniformities<'p, 'a> {
    pub fn new(project: &'p Project<'a>) -> Self {
        Uniformities {
            project,
            marked: FxHashSet::default(),
            in_use: FxHashSet::default(),
            wanted: RefCell::default(),
            readings: Some(FxHashMap::default()),
        }
    }

    pub fn is_uniform(&self, test: Code<'a>, scope: Scope) -> bool {
        self.project.is_plainly_uniform(test) || self.all_readings(test, |reading| scope.is_within(reading.value))
    }

    /// Whether the threads of `scope` enter a block of statements all or none.
    pub fn all_enter(&self, block: Code<'a>, scope: Scope) -> bool {
        self.all_readings(block, |reading| scope.is_within(reading.arrival))
    }

    /// Whether only some threads make a call of `function` that does not name it: through a macro, an operator, a
    /// pointer or a library's template.
    pub fn has_unseen_caller(&self, function: Code<'a>, scope: Scope) -> bool {
        let Some(body) = function.field("body") else { return true };
        let is_understood = |caller: Code<'a>| {
            caller.is_kernel() || caller.field("body").is_some_and(|it| !self.readings_of(it).is_empty())
        };
        let calls =
            Vec::from_iter(self.project.callers(function).filter(|call| call.function().is_some_and(is_understood)));
        let is_named =
            |frame: &Frame| self.project.statements(frame).iter().any(|it| calls.iter().any(|call| it.contains(*call)));
        let is_unseen = |(frame, arrival): &(Frame, Uniformity)| !scope.is_within(*arrival) && !is_named(frame);
        match self.readings_of(body) {
            [] => self.readings.is_none() || self.in_use.contains(&function),
            readings => readings.iter().flat_map(|reading| &reading.callers).any(is_unseen),
        }
    }

    fn all_readings(&self, code: Code<'a>, holds: impl Fn(&Reading) -> bool) -> bool {
        let readings = self.readings_of(code);
        !readings.is_empty() && readings.iter().all(holds)
    }

    fn readings_of(&self, code: Code<'a>) -> &[Reading] {
        self.wanted.borrow_mut().extend(code.function().filter(|function| !self.marked.contains(function)));
        self.readings.as_ref().and_then(|readings| readings.get(&code)).map_or(&[], Vec::as_slice)
    }

    /// If some question could not be answered yet, compiles what it takes and returns true. The functions that are
    /// known to be `in_use` are marked as well, to spare a later build.
    pub fn catch_up(
        &mut self,
        builder: &mut dyn Builder,
        in_use: impl Iterator<Item = Code<'a>>,
    ) -> Result<bool, NoVerdict> {
        let mut waiting = self.wanted.take();
        if waiting.is_empty() {
            return Ok(false);
        }
        self.in_use.extend(in_use);
        waiting.extend(&self.in_use);
        while let Some(function) = waiting.pop() {
            if self.marked.insert(function) {
                waiting.extend(self.project.callers(function).chain(function.parent()).filter_map(Code::function));
            }
        }
        let (files, marks) = mark::functions(self.project, &self.marked);
        self.readings = builder.read_marks(&Vec::from_iter(&files))?.map(|readings| {
            let mut by_code: FxHashMap<Code<'a>, Vec<Reading>> = FxHashMap::default();
            for reading in readings {
                marks
                    .get(reading.mark)
                    .into_iter()
                    .for_each(|code| by_code.entry(*code).or_default().push(reading.clone()));
            }
            by_code
        });
        Ok(true)
    }
}
