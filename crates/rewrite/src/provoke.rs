//! Delays the lanes that a schedule holds back, at the place where it holds them.

use std::collections::BTreeSet;

use ptx::{Instruction, Module, ParseError};
use serde::{Deserialize, Serialize};

use crate::code::{Code, Step, Value};
use crate::maskless;
use crate::text::{Edits, Text, statements};

/// The lanes sleep this often, for up to twice this long. A branch around a loop cannot be turned into a guard, with
/// which the whole warp would sleep.
const NAPS: u32 = 4;
const NAP_NANOSECONDS: u32 = 20_000;

/// The first architecture and the first version of PTX that have `nanosleep`.
const TARGET: u32 = 70;
const VERSION: (u32, u32) = (6, 3);

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// Lanes that are to fall behind at one instruction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    /// The instruction's line, and then those of the calls that lead there.
    pub chain: Vec<SourceLine>,
    /// Its text. Only the opcode counts, since registers and qualifiers differ from build to build.
    pub instruction: String,
    pub lanes: u32,
    /// The block, and the warp's number in it. `None` is for every warp.
    pub warp: Option<([u32; 3], u32)>,
}

/// Where a delay was put. The later ones are the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Placed {
    /// The module does not have its kernel.
    Nowhere,
    /// The module is for a GPU whose lanes cannot part at will.
    TooOld,
    /// The kernel has no such instruction.
    Missing,
    /// Its line has none, so it is before every instruction of that kind in the kernel.
    AtAllAlike,
    AtItsLine,
}

/// A module with delays written in.
pub struct Provoked {
    pub text: String,
    /// One for each delay.
    pub placed: Vec<Placed>,
}

impl SourceLine {
    /// The instruction's line, and those of the calls that it was inlined at.
    pub(crate) fn chain(module: &Module, instruction: &Instruction) -> Vec<SourceLine> {
        let location = |index: Option<u32>| module.locations.get(index? as usize);
        let locations = std::iter::successors(location(instruction.location), |inner| location(inner.inlined_at));
        let line = |at: &ptx::SourceLocation| {
            Some(SourceLine { file: module.files.get(&at.file)?.clone(), line: at.line, column: at.column })
        };
        locations.filter_map(line).collect()
    }

    /// The report may be of a build in another folder.
    fn is_at(&self, other: &SourceLine) -> bool {
        self.line == other.line && self.file.rsplit('/').next() == other.file.rsplit('/').next()
    }
}

/// `is_its_kernel` says whether a delay, by its number, is for the kernel with a mangled name.
pub fn provoke(
    source: &str,
    delays: &[Delay],
    is_its_kernel: impl Fn(usize, &str) -> bool,
) -> Result<Provoked, ParseError> {
    let module = ptx::parse(source)?;
    let text = Text::new(source);
    let codes = Code::all(&module);
    let mut edits = Edits::default();
    let mut placed = Vec::new();
    for (number, delay) in delays.iter().enumerate() {
        let kernels = codes.iter().filter(|code| code.function.is_kernel && is_its_kernel(number, &code.function.name));
        let (how, places) = match reached(&codes, kernels.collect()) {
            none if none.is_empty() => (Placed::Nowhere, Vec::new()),
            _ if module.target < TARGET => (Placed::TooOld, Vec::new()),
            reached => places(&module, &reached, delay),
        };
        places.iter().for_each(|instruction| edits.before(text.offset(instruction.position), &sleep(delay)));
        placed.push(how);
    }
    if !edits.is_empty() {
        text.require_version(&module, VERSION, &mut edits);
    }
    codes.iter().for_each(|code| maskless::give_active_masks(&text, &module, code, &mut edits));
    Ok(Provoked { text: edits.apply(&text, text.whole()), placed })
}

/// The kernels, and the functions that they may come to call.
fn reached<'c, 'a>(codes: &'c [Code<'a>], mut reached: Vec<&'c Code<'a>>) -> Vec<&'c Code<'a>> {
    let mut seen = BTreeSet::new();
    let mut next = 0;
    while let Some(caller) = reached.get(next) {
        let calls = caller.steps.iter().filter(|step| step.is("call"));
        let may_call = |name: &str| {
            calls.clone().any(|call| match call.value(call.callee_operand()) {
                Value::Symbol(callee, _) => callee == name,
                _ => true,
            })
        };
        let callees = codes.iter().filter(|code| !code.function.is_kernel && may_call(&code.function.name));
        reached.extend(Vec::from_iter(callees.filter(|code| seen.insert(&code.function.name))));
        next += 1;
    }
    reached
}

/// Those of the instructions of its kind that have the most of its chain.
fn places<'a>(module: &Module, codes: &[&Code<'a>], delay: &Delay) -> (Placed, Vec<&'a Instruction>) {
    let word = delay.instruction.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default();
    let opcode = word.split('.').next().unwrap_or_default();
    let is_alike = |step: &&Step| {
        // Hardening makes a vote of `activemask`.
        let has_opcode = step.is(opcode) || opcode == "activemask" && step.is("vote");
        has_opcode && !["param", "local", "const"].iter().any(|space| step.has(space))
    };
    let likeness = |step: &Step| {
        let chain = SourceLine::chain(module, step.instruction);
        let shared = || chain.iter().filter_map(|own| Some((own, delay.chain.iter().find(|it| it.is_at(own))?)));
        // All the calls of one of the toolkit's functions share its lines, so the outermost must be among them.
        let lines = if chain.last().is_some_and(|outer| delay.chain.iter().any(|it| it.is_at(outer))) {
            shared().count()
        } else {
            0
        };
        (lines, if lines == 0 { 0 } else { shared().filter(|(own, theirs)| own.column == theirs.column).count() })
    };
    let alike = Vec::from_iter(codes.iter().flat_map(|code| &code.steps).filter(is_alike).map(|it| (likeness(it), it)));
    let Some(best) = alike.iter().map(|(likeness, _)| *likeness).max() else { return (Placed::Missing, Vec::new()) };
    let places = alike.iter().filter(|(likeness, _)| *likeness == best).map(|(_, step)| step.instruction).collect();
    (if best.0 == 0 { Placed::AtAllAlike } else { Placed::AtItsLine }, places)
}

fn sleep(Delay { lanes, warp, .. }: &Delay) -> Vec<String> {
    let mut lines = statements![
        "{{ .reg .b32 %delay_a, %delay_b, %delay_c; .reg .pred %delay_p;",
        "mov.u32 %delay_a, %lanemask_eq; and.b32 %delay_a, %delay_a, {lanes:#x}; setp.ne.u32 %delay_p, %delay_a, 0;",
    ];
    if let Some((block, warp)) = warp {
        for (axis, index) in ["x", "y", "z"].iter().zip(block) {
            lines.push(format!(
                "mov.u32 %delay_a, %ctaid.{axis}; setp.eq.and.u32 %delay_p, %delay_a, {index}, %delay_p;"
            ));
        }
        lines.extend(statements![
            "mov.u32 %delay_a, %tid.z; mov.u32 %delay_b, %ntid.y; mov.u32 %delay_c, %tid.y;",
            "mad.lo.u32 %delay_a, %delay_a, %delay_b, %delay_c; mov.u32 %delay_b, %ntid.x; mov.u32 %delay_c, %tid.x;",
            "mad.lo.u32 %delay_a, %delay_a, %delay_b, %delay_c; shr.u32 %delay_a, %delay_a, 5;",
            "setp.eq.and.u32 %delay_p, %delay_a, {warp}, %delay_p;",
        ]);
    }
    lines.extend(statements![
        "@!%delay_p bra $L__awake;",
        "mov.u32 %delay_a, {NAPS};",
        "$L__asleep: .pragma \"nounroll\";",
        "nanosleep.u32 {NAP_NANOSECONDS};",
        "sub.u32 %delay_a, %delay_a, 1; setp.ne.u32 %delay_p, %delay_a, 0; @%delay_p bra $L__asleep;",
        "$L__awake: }}",
    ]);
    lines
}
