//! Gives shuffles and votes their masks.

use report::{Frame, Site};

use super::gates::Point;
use super::masks::FULL;
use super::{Advice, Repair, in_macro};
use crate::fix::source::{Code, Project, Source};

const MASKLESS: [&str; 7] = ["__shfl", "__shfl_up", "__shfl_down", "__shfl_xor", "__ballot", "__any", "__all"];

fn is_maskless(code: Code) -> bool {
    code.callee().is_some_and(|name| MASKLESS.contains(&name))
}

fn takes_mask(code: Code) -> bool {
    code.callee().is_some_and(|name| name == "__syncwarp" || name.starts_with("__") && name.ends_with("_sync"))
}

fn is_active_mask(code: Code) -> bool {
    code.callee() == Some("__activemask")
}

/// Whether a repair may edit this call, so that its text must not be copied.
pub fn is_collective(code: Code) -> bool {
    is_maskless(code) || is_active_mask(code)
}

/// The maskless calls in a file, whether or not a kernel uses them: each one breaks a build for Volta. Those that an
/// `#if` keeps for old toolkits are left alone.
pub fn leftover_maskless(source: &Source) -> Vec<Site> {
    let is_chosen = |outer: Code| {
        outer.kind().starts_with("preproc_")
            && (outer.kind() != "preproc_ifdef" || outer.function().is_some() || outer.field("alternative").is_some())
    };
    let calls = source.root().descendants().filter(|code| is_maskless(*code) && !code.ancestors().any(is_chosen));
    let site = |call: Code| {
        let frame = Frame {
            file: source.file.path.to_string_lossy().into(),
            line: call.line(),
            column: call.node.start_position().column as u32 + 1,
            function: call.function()?.declared_name().unwrap_or_default().into(),
        };
        Some(Site::new(vec![frame], String::new(), String::new()))
    };
    calls.filter_map(site).collect()
}

impl<'a> Repair<'_, 'a> {
    pub(super) fn give_masks(&mut self, sites: &[Site]) -> Result<(), Advice> {
        let statements = sites.iter().flat_map(|site| self.project.statements(&site.frame));
        let parts: Vec<Code<'a>> = statements.flat_map(Code::own_parts).collect();
        let through_variables = parts.iter().filter(|part| takes_mask(**part)).filter_map(|call| {
            self.project.declarator(call.arguments().first()?.bare())?.field("value").filter(|v| is_active_mask(*v))
        });
        let calls: Vec<Code<'a>> =
            parts.iter().copied().filter(|part| is_collective(*part)).chain(through_variables).collect();
        if calls.is_empty() {
            let Some(site) = sites.first() else { return Err(Advice::new()) };
            return Err(out_of_reach(self.project, self.statement(&site.frame, None)?));
        }
        for call in calls {
            let mask = self.mask(Point { code: call, after: false, exactly: true })?;
            match (call.field("function"), call.field("arguments")) {
                (Some(name), Some(arguments)) if is_maskless(call) => {
                    let end = name.range().end;
                    let first = call.arguments().first().map_or(arguments, |first| *first);
                    self.edits.replace(call, end..end, "_sync".into());
                    self.edits.replace(call, first.range().start..first.range().start, format!("{mask}, "));
                }
                // A ballot also leaves out the lanes that have exited or never were, for code that counts the bits.
                _ if mask == FULL || self.parameters.values().any(|name| *name == mask) => {
                    self.edits.replace(call, call.range(), format!("__ballot_sync({mask}, 1)"));
                }
                _ => self.edits.replace(call, call.range(), mask),
            }
        }
        Ok(())
    }

    pub(super) fn correct_mask(&mut self, site: &Site) -> Result<(), Advice> {
        let statement = self.statement(&site.frame, None)?;
        let mut parts = statement.own_parts();
        let call = parts.find(|part| takes_mask(*part)).ok_or_else(|| out_of_reach(self.project, statement))?;
        let mask = self.mask(Point { code: call, after: false, exactly: false })?;
        let end = call.range().end - 1;
        self.edits.replace(call, call.arguments().first().map_or(end..end, |first| first.range()), mask);
        Ok(())
    }
}

fn out_of_reach<'a>(project: &Project<'a>, statement: Code<'a>) -> Advice {
    let names_one =
        |body: &str| ["shfl", "__ballot", "__any", "__all", "__activemask"].iter().any(|name| body.contains(name));
    match project.macro_in(statement, names_one) {
        Some(definition) => in_macro(definition, "give it a parameter for the mask and call the `_sync` form with that"),
        None if statement.text().contains("asm") => {
            "the instruction is inline assembly. Add `.sync` to its name, and a last operand for the mask: 0xffffffff if \
             the whole warp comes here, or else a ballot taken before the branch"
                .into()
        }
        None => "the intrinsic is not called by name on this line. Give it a mask that is taken before the branch around \
                 it, with `__ballot_sync` on that branch's condition"
            .into(),
    }
}
