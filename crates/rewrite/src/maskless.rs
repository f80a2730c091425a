//! The shuffles and votes that have no mask, which no assembler takes for sm_70 or later.

use ptx::Module;

use crate::code::{Code, Step};
use crate::text::{Edits, Text};

/// The version of PTX that has `activemask`.
pub const VERSION: (u32, u32) = (6, 2);

pub fn is_maskless(step: &Step) -> bool {
    matches!(step.opcode(), "shfl" | "vote") && !step.has("sync")
}

pub fn give_mask(text: &Text, step: &Step, mask: &str, edits: &mut Edits) {
    let statement = text.statement(step.instruction);
    edits.insert(text.find(statement.start, b'.'), ".sync".into());
    edits.insert(statement.end - 1, format!(", {mask}"));
}

/// Lets code that is not hardened assemble, with the meaning that it had: whichever lanes happen to be there take part.
pub fn give_active_masks(text: &Text, module: &Module, code: &Code, edits: &mut Edits) {
    if module.target < 70 || module.version < (6, 4) {
        return;
    }
    for step in code.steps.iter().filter(|step| is_maskless(step)) {
        let statement = text.statement(step.instruction);
        let guard = step.condition(true).map(|condition| format!("@{condition} ")).unwrap_or_default();
        edits.insert(statement.start, format!("{{ .reg .b32 %active_lanes; {guard}activemask.b32 %active_lanes; "));
        give_mask(text, step, "%active_lanes", edits);
        edits.replace(statement.end - 1..statement.end, "; }".into());
    }
}
