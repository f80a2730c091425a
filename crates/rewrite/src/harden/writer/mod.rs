//! Writes a plan into the body of one function.
//!
//! **The mask.** A branch narrows it by a ballot, and first adds it to the register of its join. That register is 0 while
//! the join is not open, so however often a loop's branch runs, it holds the lanes that first came there.
//!
//! **Disbanding.** A program for Volta may wait, on one side of a branch, for lanes on the other: at a `__syncwarp`, say,
//! which those never come to before they exit. Holding them at the join would hang it. So where that may be, the lanes at
//! the join first vote, and a lane that is about to wait for any outside its mask votes "no" at every open join. Lanes meet
//! across instructions, so all learn of it, and go on in the groups that they are in. That never happens in a program
//! that is right in lockstep.

mod calls;

use super::Additions;
use super::effects::Effect;
use super::function::{Callee, Function};
use super::needs::{Awaited, Needs};
use super::plan::{Ballot, Join, Plan};
use crate::code::{self, Step, Value};
use crate::maskless;
use crate::text::{Edits, Text, statements};

/// A function that declares this has been hardened.
pub const MASK: &str = "%lockstep_mask";
/// The parameters of a function's copy: the caller's mask, and where to leave the mask that its lanes return with.
pub const PARAMETERS: [&str; 2] = ["lockstep_entered", "lockstep_returned"];
const ENTERED: &str = "%lockstep_entered";
const RETURN: &str = "$L__lockstep_return";
/// For a callee to leave its mask in.
const SLOT: &str = "lockstep_slot";
/// Scratch registers: two words, an address and a predicate.
const A: &str = "%lockstep_a";
const B: &str = "%lockstep_b";
const POINTER: &str = "%lockstep_pointer";
const P: &str = "%lockstep_p";

/// What all the functions of a module are written with.
pub struct Surroundings<'f, 'a> {
    pub text: &'f Text<'a>,
    pub needs: &'f Needs<'a>,
    /// What the name of a function's copy ends with.
    pub suffix: String,
    pub address_bits: u32,
}

struct Writer<'f, 'a> {
    around: &'f Surroundings<'f, 'a>,
    number: usize,
    function: &'f Function<'a>,
    plan: &'f Plan,
    edits: &'f mut Edits,
    labels: usize,
    additions: Additions,
}

pub fn write(around: &Surroundings, number: usize, plan: &Plan, edits: &mut Edits) -> Additions {
    let function = &around.needs.functions[number];
    let mut writer = Writer { around, number, function, plan, edits, labels: 0, additions: Additions::default() };
    let body = around.text.body(function.code.function);
    writer.edits.after(body.start + 1, &writer.prologue());
    (0..function.flow.returned).for_each(|block| writer.block(block));
    if plan.joins.contains_key(&function.flow.returned) {
        let epilogue = writer.epilogue();
        writer.edits.before(body.end - 1, &epilogue);
    }
    writer.additions
}

fn saved(join: usize) -> String {
    format!("%lockstep_saved_{join}")
}

/// Sets `result` to the lanes of `mask` that agree with this one on `holds`, whose opposite is `fails`.
fn narrow(result: &str, mask: &str, [holds, fails]: [&str; 2], keeps_exited: bool) -> Vec<String> {
    let agreeing = match keeps_exited {
        true => {
            statements!["vote.sync.ballot.b32 {B}, {fails}, {mask};", "@{holds} mov.b32 {A}, {B};", "not.b32 {A}, {A};"]
        }
        false => statements!["@{fails} not.b32 {A}, {A};"],
    };
    [statements!["vote.sync.ballot.b32 {A}, {holds}, {mask};"], agreeing, statements!["and.b32 {result}, {A}, {mask};"]]
        .concat()
}

impl<'a> Writer<'_, 'a> {
    fn entered(&self) -> &'static str {
        if self.function.code.function.is_kernel { "0xffffffff" } else { ENTERED }
    }

    /// A constant lets the assembler see that a barrier is free.
    fn mask(&self, block: usize) -> &'static str {
        if self.plan.whole[block] { self.entered() } else { MASK }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L__lockstep_{}", self.labels)
    }

    fn prologue(&self) -> Vec<String> {
        let bits = self.around.address_bits;
        let [parameter, _] = PARAMETERS;
        let entered = self.entered();
        let mut lines = statements![".reg .b32 {MASK}, {A}, {B};", ".reg .pred {P};", ".reg .b{bits} {POINTER};"];
        let callees = self.function.calls.values().flat_map(Callee::functions);
        if callees.into_iter().any(|&callee| self.around.needs.may_disband[callee]) {
            lines.push(format!(".local .align 4 .b32 {SLOT};"));
        }
        if !self.function.code.function.is_kernel {
            lines.extend(statements![".reg .b32 {ENTERED};", "ld.param.b32 {ENTERED}, [{parameter}];"]);
        }
        for (&join, _) in self.plan.joins.iter().filter(|(_, kind)| **kind != Join::Whole) {
            let register = saved(join);
            let start = if join == self.function.flow.returned { entered } else { "0" };
            lines.extend(statements![".reg .b32 {register};", "mov.b32 {register}, {start};"]);
        }
        [lines, statements!["mov.b32 {MASK}, {entered};"]].concat()
    }

    fn epilogue(&mut self) -> Vec<String> {
        let bits = self.around.address_bits;
        let [_, slot] = PARAMETERS;
        let leave = statements!["ld.param.b{bits} {POINTER}, [{slot}];", "st.local.b32 [{POINTER}], {MASK};", "ret;"];
        [statements!["{RETURN}:"], self.join(self.function.flow.returned), leave].concat()
    }

    fn block(&mut self, block: usize) {
        let Function { code, flow, effects, .. } = self.function;
        let text = self.around.text;
        let steps = flow.blocks[block].steps.clone();
        let mask = self.mask(block);
        let mut checked = Vec::new();
        for index in steps.clone() {
            let step = &code.steps[index];
            let mut lines = if index == steps.start { self.join(block) } else { Vec::new() };
            if self.around.needs.barriers[self.number][index] {
                lines.push(format!("bar.warp.sync {mask};"));
                self.additions.barriers += 1;
            }
            lines.extend(self.disband_if_needed(block, index, &mut checked));
            if let Some(&ballot) = self.plan.ballots.get(&block).filter(|_| index + 1 == steps.end) {
                lines.extend(self.ballot(block, step, ballot));
            }
            if !lines.is_empty() {
                self.edits
                    .before(text.offset(code.steps[code.sequence(index, &steps).start].instruction.position), &lines);
            }
            match effects[index] {
                Effect::SeesCompany => self.give_mask(step, mask),
                Effect::Call => self.call(block, index),
                _ if step.is("ret") && self.plan.joins.contains_key(&flow.returned) => {
                    self.replace(step, &format!("bra {RETURN};"));
                }
                _ => {}
            }
        }
    }

    /// The new instruction keeps the guard.
    fn replace(&mut self, step: &Step, with: &str) {
        let guard = step.condition(true).map(|condition| format!("@{condition} ")).unwrap_or_default();
        self.edits.replace(self.around.text.statement(step.instruction), guard + with);
    }

    fn ballot(&mut self, block: usize, branch: &Step, Ballot { join, keeps_exited }: Ballot) -> Vec<String> {
        self.additions.ballots += 1;
        let mask = self.mask(block);
        let register = join.filter(|join| self.plan.joins[join] != Join::Whole).map(saved);
        let mut lines = Vec::from_iter(register.map(|register| format!("or.b32 {register}, {register}, {mask};")));
        let conditions = branch.condition(true).zip(branch.condition(false));
        if let (Some((taken, not_taken)), false) = (&conditions, branch.is("brx")) {
            lines.extend(narrow(MASK, mask, [taken, not_taken], keeps_exited));
            return lines;
        }

        // A table: lanes stay together if they agree on each bit of the first entry that leads where they go.
        let index = code::scalar(&branch.instruction.operands[0]).unwrap_or_default();
        let count = branch.targets.len();
        lines.extend(statements!["{{ .reg .b32 %lockstep_entry;", "mov.b32 %lockstep_entry, {index};"]);
        for (entry, target) in branch.targets.iter().enumerate() {
            if let Some(first) = branch.targets[..entry].iter().position(|earlier| earlier == target) {
                lines.extend(statements![
                    "setp.eq.u32 {P}, {index}, {entry};",
                    "@{P} mov.b32 %lockstep_entry, {first};"
                ]);
            }
        }
        lines.extend(conditions.map(|(_, not_taken)| format!("@{not_taken} mov.b32 %lockstep_entry, {count};")));
        for bit in (0..=count.ilog2()).map(|place| 1 << place) {
            lines.extend(statements!["and.b32 {A}, %lockstep_entry, {bit};", "setp.ne.u32 {P}, {A}, 0;"]);
            lines.extend(narrow(MASK, MASK, [P, &format!("!{P}")], keeps_exited));
        }
        [lines, statements!["}}"]].concat()
    }

    fn join(&mut self, block: usize) -> Vec<String> {
        let entered = self.entered();
        let register = saved(block);
        match self.plan.joins.get(&block) {
            None => Vec::new(),
            Some(Join::Whole) => statements!["mov.b32 {MASK}, {entered};"],
            Some(Join::Saved) => statements!["or.b32 {MASK}, {MASK}, {register};", "mov.b32 {register}, 0;"],
            Some(Join::Voted) => {
                let done = self.label();
                let vote = statements![
                    "setp.ne.u32 {P}, {register}, 0;",
                    "@!{P} bra {done};",
                    "vote.sync.all.pred {P}, {P}, {register};",
                    "@{P} mov.b32 {MASK}, {register};",
                    "mov.b32 {register}, 0;",
                    "@{P} bra {done};",
                ];
                [vote, self.disband(block), statements!["{done}:"]].concat()
            }
        }
    }

    fn disband(&self, block: usize) -> Vec<String> {
        let vote_no = |register| {
            statements![
                "setp.ne.u32 {P}, {register}, 0;",
                "@{P} vote.sync.all.pred {P}, !{P}, {register};",
                "mov.b32 {register}, 0;"
            ]
        };
        self.plan.votes_around(self.function, block).into_iter().map(saved).flat_map(vote_no).collect()
    }

    /// `checked` has the masks that earlier waits of the block were found to be within.
    fn disband_if_needed(&mut self, block: usize, index: usize, checked: &mut Vec<Value<'a>>) -> Vec<String> {
        let Function { code, effects, parted, .. } = self.function;
        if !parted[block] || self.around.needs.awaited(self.function, index) == Awaited::Nobody {
            return Vec::new();
        }
        let step = &code.steps[index];
        let operand = if let Effect::Wait(wait) = effects[index] { wait.members } else { None };
        let members = operand.map_or(Value::Constant(-1), |operand| step.value(operand));
        let disband = self.disband(block);
        if disband.is_empty() || checked.contains(&members) {
            return Vec::new();
        }
        let is_fixed = !matches!(members, Value::Register(register) if code.sole_definition(register).is_none());
        checked.extend(is_fixed.then_some(members));
        let test = match operand.and_then(|operand| code::scalar(&step.instruction.operands[operand])) {
            None => statements!["setp.eq.u32 {P}, {MASK}, 0xffffffff;"],
            Some(members) => statements![
                "or.b32 {A}, {MASK}, {members};",
                "setp.eq.u32 {P}, {A}, {MASK};",
                "vote.sync.all.pred {P}, {P}, {MASK};",
            ],
        };
        let done = self.label();
        [test, statements!["@{P} bra {done};"], disband, statements!["{done}:"]].concat()
    }

    fn give_mask(&mut self, step: &Step, mut mask: &'static str) {
        self.additions.masks += 1;
        let text = self.around.text;
        let start = text.offset(step.instruction.position);
        if let Some((holds, fails)) = step.condition(true).zip(step.condition(false)) {
            self.edits.before(start, &narrow(A, mask, [&holds, &fails], false));
            mask = A;
        }
        if !step.is("activemask") {
            return maskless::give_mask(text, step, mask, self.edits);
        }
        // The mask may name lanes that have exited, and a ballot leaves them out.
        let result = step.instruction.operands.first().and_then(code::scalar).unwrap_or_default();
        self.edits.before(start, &statements!["setp.eq.u32 {P}, 0, 0;"]);
        self.replace(step, &format!("vote.sync.ballot.b32 {result}, {P}, {mask};"));
    }
}
