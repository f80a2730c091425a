//! Leads a call to the copy of its callee that takes the mask.

use std::ops::Range;

use ptx::{StateSpace, Variable};

use super::{B, MASK, P, POINTER, SLOT, Writer, narrow, saved};
use crate::code::{self, Step};
use crate::harden::function::Callee;
use crate::text::statements;

impl Writer<'_, '_> {
    pub(super) fn call(&mut self, block: usize, index: usize) {
        let callee = &self.function.calls[&index];
        let copied = Vec::from_iter(callee.functions().iter().copied().filter(|&it| self.around.needs.takes_mask(it)));
        if copied.is_empty() {
            return;
        }
        let text = self.around.text;
        let steps = &self.function.code.steps;
        let sequence = self.function.code.sequence(index, &self.function.flow.blocks[block].steps);
        let mask = self.mask(block);
        let (before, after) = match callee {
            Callee::Indirect(_) => self.by_pointer(index, sequence.clone(), &copied),
            _ => self.by_name(block, &steps[index], copied[0]),
        };
        let before = [statements!["mov.b32 {B}, {mask};"], before].concat();
        self.edits.before(text.offset(steps[sequence.start].instruction.position), &before);
        self.edits.after(text.statement(steps[sequence.end - 1].instruction).end, &after);
    }

    /// Returns what goes before the call's sequence, and what goes after it.
    fn by_name(&mut self, block: usize, call: &Step, callee: usize) -> (Vec<String>, Vec<String>) {
        let statement = self.around.text.statement(call.instruction);
        if !self.around.needs.may_disband[callee] {
            self.edits.replace(statement, self.call_of_copy(call, callee, B));
            return (Vec::new(), Vec::new());
        }
        self.edits.replace(statement, self.call_of_copy(call, callee, &format!("{B}, {POINTER}")));
        let bits = self.around.address_bits;
        // If the callee's lanes have disbanded, they are all that the open joins here had, and all know of it.
        let mut after = statements!["ld.local.b32 {MASK}, [{SLOT}];", "setp.ne.u32 {P}, {MASK}, {B};"];
        let open = self.plan.votes_around(self.function, block).into_iter().map(saved);
        after.extend(open.map(|register| format!("@{P} mov.b32 {register}, 0;")));
        (statements!["mov.u{bits} {POINTER}, {SLOT};", "st.local.b32 [{SLOT}], {B};"], after)
    }

    /// The pointer is held against each function that has a copy. The assembler ties a parameter to one call, so each
    /// gets the whole sequence to itself.
    fn by_pointer(&mut self, index: usize, sequence: Range<usize>, copied: &[usize]) -> (Vec<String>, Vec<String>) {
        let text = self.around.text;
        let steps = &self.function.code.steps;
        let call = &steps[index];
        let bits = self.around.address_bits;
        let pointer = target(call);
        let done = self.label();
        let mut lines = Vec::new();
        for &callee in copied {
            let name = self.around.needs.functions[callee].name();
            let next = self.label();
            lines.extend(statements!["mov.u{bits} {POINTER}, {name};", "setp.eq.u{bits} {P}, {POINTER}, {pointer};"]);
            lines.extend(narrow(B, B, [P, &format!("!{P}")], false));
            lines.extend(statements!["@!{P} bra {next};", "{{"]);
            lines.extend(call.results.iter().chain(&call.arguments).flatten().filter_map(|it| declaration(it)));
            lines.extend(sequence.clone().map(|step| match step == index {
                true => self.call_of_copy(call, callee, B),
                false => text.get(text.statement(steps[step].instruction)).into(),
            }));
            lines.extend(statements!["}}", "bra {done};", "{next}:"]);
        }
        (lines, statements!["{done}:"])
    }

    /// The statement, for the copy of `callee` and with `more` arguments.
    fn call_of_copy(&self, call: &Step, callee: usize, more: &str) -> String {
        let text = self.around.text;
        let statement = text.statement(call.instruction);
        let named = text.word(statement.start, &target(call));
        let head = text.get(statement.start..named.start);
        let arguments = text.get(named.end..statement.end).split(['(', ')']).nth(1).map(str::trim);
        let arguments = arguments.filter(|list| !list.is_empty()).map(|list| format!("{list}, ")).unwrap_or_default();
        format!("{head}{}{}, ({arguments}{more});", self.around.needs.functions[callee].name(), self.around.suffix)
    }
}

/// The function's name, or the register that points to it.
fn target(call: &Step) -> String {
    call.instruction.operands.get(call.callee_operand()).and_then(code::scalar).unwrap_or_default()
}

/// `None` for a register.
fn declaration(Variable { name, space, ty, align, dimensions, .. }: &Variable) -> Option<String> {
    let align = align.map(|bytes| format!(" .align {bytes}")).unwrap_or_default();
    let dimensions = String::from_iter(dimensions.iter().map(|length| format!("[{length}]")));
    (*space == StateSpace::Param).then(|| format!(".param{align} .{ty} {name}{dimensions};"))
}
