//! Writes lockstep into a module, so that its kernels do on any GPU what they do under the `pascal` model.
//!
//! 1. Each `function` is analysed by itself: its `divergence`, its `addresses` and the `effects` of its instructions.
//! 2. `needs` takes in what it calls, and has `barriers` placed between the accesses that lanes may share.
//! 3. A `plan` says where the mask of the lanes that run together is narrowed and restored, or names an [`Obstacle`],
//!    such as a loop that needs independent `progress`.
//! 4. The `writer` edits the text. A device function that needs the mask is copied, and the copy takes it as an argument.

mod addresses;
mod barriers;
mod conditions;
mod divergence;
mod effects;
mod function;
mod needs;
mod plan;
mod progress;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

use ptx::{Linkage, Module, ParseError, Statement};
use serde::{Deserialize, Serialize};

use crate::SourceLine;
use crate::maskless;
use crate::text::{Edits, Text};
use function::{Callee, Function};
use needs::Needs;
use plan::Plan;
use writer::Surroundings;

/// A module with lockstep written in.
pub struct Hardened {
    pub text: String,
    pub kernels: Vec<HardenedKernel>,
    /// The mangled names of the functions that other modules can call, and that look as if they rely on lockstep.
    pub suspect_exports: Vec<String>,
}

/// What became of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HardenedKernel {
    /// The mangled name.
    pub name: String,
    pub outcome: Outcome,
    /// The mangled names of the functions of other modules that it calls.
    pub imports: Vec<String>,
}

/// Whether a kernel was changed, and if not, why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    NeedsNothing,
    NotChosen,
    Changed(Additions),
    /// With the line of the instruction that stands in the way, if the module has line tables.
    LeftAlone(Obstacle, Option<SourceLine>),
}

/// What a kernel has gained, with the functions that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Additions {
    pub barriers: usize,
    /// Branches that narrow the mask.
    pub ballots: usize,
    /// Shuffles, votes and `activemask`s that take it.
    pub masks: usize,
}

/// Why a kernel cannot be given lockstep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    /// A loop may wait for another lane of its warp.
    WaitingLoop,
    /// By its opcode, an instruction that is not followed.
    Instruction(String),
    /// By its mangled name, unless it is called by a pointer.
    CallsOtherModule(Option<String>),
    /// A function waits for lanes that its caller may be holding back.
    CallThatWaits,
    /// By its opcode, a wait or a call that some lanes skip with no branch.
    Guarded(String),
}

/// Hardens the kernels whose mangled names are chosen.
pub fn harden(source: &str, is_chosen: impl Fn(&str) -> bool) -> Result<Hardened, ParseError> {
    let module = ptx::parse(source)?;
    let text = Text::new(source);
    let needs = Needs::new(Function::all(&module));
    let mut plans = BTreeMap::new();
    let mut verdicts = Vec::new();
    for (number, kernel) in needs.functions.iter().enumerate().filter(|(_, it)| it.code.function.is_kernel) {
        let mut obstacle = |&reached: &usize| {
            let (obstacle, step) = plans.entry(reached).or_insert_with(|| Plan::new(&needs, reached)).as_ref().err()?;
            let line = SourceLine::chain(&module, needs.functions[reached].code.steps[*step].instruction).pop();
            Some(Outcome::LeftAlone(obstacle.clone(), line))
        };
        let verdict = match kernel {
            _ if !is_chosen(kernel.name()) => Some(Outcome::NotChosen),
            _ if is_hardened(kernel.code.function) => Some(Outcome::NeedsNothing),
            _ if !needs.needs_lockstep[number] && calls_out(&needs, kernel).next().is_none() => {
                Some(Outcome::NeedsNothing)
            }
            _ => kernel.reach.iter().find_map(&mut obstacle),
        };
        verdicts.push((number, verdict));
    }

    let changed = verdicts.iter().filter(|(_, verdict)| verdict.is_none());
    let reached = changed.flat_map(|(kernel, _)| needs.functions[*kernel].reach.iter().copied());
    let written = BTreeSet::from_iter(reached.filter(|&function| needs.takes_mask(function)));
    let plans = plans.into_iter().filter(|(number, _)| written.contains(number));
    let (text, additions) =
        write(&module, &text, &needs, plans.filter_map(|(it, plan)| Some((it, plan.ok()?))).collect());
    let kernel = |(number, verdict): (usize, Option<Outcome>)| {
        let kernel = &needs.functions[number];
        let parts = kernel.reach.iter().filter_map(|function| additions.get(function));
        let changed = || Outcome::Changed(parts.fold(Additions::default(), Additions::plus));
        let imports = calls_out(&needs, kernel).flatten().map(String::from).collect();
        HardenedKernel { name: kernel.name().into(), outcome: verdict.unwrap_or_else(changed), imports }
    };
    let exports = needs
        .functions
        .iter()
        .filter(|it| !it.code.function.is_kernel && it.code.function.linkage != Linkage::Internal);
    let suspect_exports = exports.filter(|it| needs.shows_reliance(it)).map(|it| it.name().into()).collect();
    Ok(Hardened { text, kernels: verdicts.into_iter().map(kernel).collect(), suspect_exports })
}

/// One for each call into another module that a function may come to.
fn calls_out<'a>(needs: &Needs<'a>, function: &Function) -> impl Iterator<Item = Option<&'a str>> {
    function.reach.iter().flat_map(|&reached| needs.functions[reached].calls.values()).filter_map(|callee| match callee
    {
        Callee::Elsewhere(name) => Some(*name),
        _ => None,
    })
}

impl Additions {
    pub fn plus(self, more: &Additions) -> Additions {
        Additions {
            barriers: self.barriers + more.barriers,
            ballots: self.ballots + more.ballots,
            masks: self.masks + more.masks,
        }
    }
}

fn is_hardened(function: &ptx::Function) -> bool {
    matches!(function.body.iter().flatten().next(), Some(Statement::Variable(first)) if first.name == writer::MASK)
}

/// The new text, and what each planned function has gained.
fn write(
    module: &Module,
    text: &Text,
    needs: &Needs,
    plans: BTreeMap<usize, Plan>,
) -> (String, BTreeMap<usize, Additions>) {
    // The module may have been hardened before, for other kernels.
    let mut suffix = String::from("$lockstep");
    while module.functions.iter().any(|function| function.name.ends_with(&suffix)) {
        suffix.push('_');
    }
    let around = Surroundings { text, needs, suffix, address_bits: module.address_size };
    let mut edits = Edits::default();
    let mut additions = BTreeMap::new();
    for (number, function) in needs.functions.iter().enumerate() {
        let plan = plans.get(&number);
        let is_kernel = function.code.function.is_kernel;
        if plan.is_none() || !is_kernel {
            maskless::give_active_masks(text, module, &function.code, &mut edits);
        }
        additions.extend(plan.map(|plan| match is_kernel {
            true => (number, writer::write(&around, number, plan, &mut edits)),
            false => (number, write_copy(&around, number, plan, &mut edits)),
        }));
    }
    if !plans.is_empty() {
        text.require_version(module, maskless::VERSION, &mut edits);
    }
    (edits.apply(text, text.whole()), additions)
}

/// The function itself stays, for callers that are not hardened.
fn write_copy(around: &Surroundings, number: usize, plan: &Plan, edits: &mut Edits) -> Additions {
    let Surroundings { text, needs, suffix, address_bits } = around;
    let function = needs.functions[number].code.function;
    let signature = text.signature(function);
    let body = text.body(function);
    let [entered, returned] = writer::PARAMETERS;
    let own = text.get(signature.parameters.clone()).trim_matches(['(', ')']);
    let comma = if function.params.is_empty() { "" } else { "," };
    let slot = if needs.may_disband[number] { format!(", .param .b{address_bits} {returned}") } else { String::new() };
    let start = text.get(signature.start..signature.name.end);
    let head = format!("{start}{suffix}({own}\t{comma} .param .b32 {entered}{slot})");
    let mut declarations = format!("{head};\n");
    // A call by a pointer compares it with the function, which need not have been declared by then.
    let calls = needs.functions[..number].iter().flat_map(|earlier| earlier.calls.values());
    if calls.into_iter().any(|callee| matches!(callee, Callee::Indirect(all) if all.contains(&number))) {
        let linkage = match function.linkage {
            Linkage::Visible => ".visible ",
            Linkage::Weak => ".weak ",
            Linkage::Internal | Linkage::Extern => "",
        };
        declarations += &format!("{linkage}{};\n", text.get(signature.start..signature.parameters.end));
    }
    edits.insert(text.after_header(), declarations);

    let mut own_edits = Edits::default();
    let additions = writer::write(around, number, plan, &mut own_edits);
    edits.insert(body.end, format!("\n{head}\n{}", own_edits.apply(text, body.clone())));
    additions
}
