//! Puts fences around the atomic or the flag by which one thread tells another that its data is ready.

use report::{AccessKind, Site};

use super::{Advice, Repair, frames};
use crate::fix::source::Code;

const FENCE: &str = "__threadfence();";

impl<'a> Repair<'_, 'a> {
    pub(super) fn fence(&mut self, [first, second]: &[Site; 2]) -> Result<(), Advice> {
        let ((signal, written), (seen, read)) = self.signal(first, true).zip(self.signal(second, false)).ok_or(
            "no atomic or flag passes between the two accesses, and blocks run in any order. Give each block its own \
             part of the memory, use atomics, or make the second access in a later launch",
        )?;
        if !self.widen_fence(written, signal) {
            self.fence_once(signal, false);
        }
        if !self.widen_fence(seen, read) {
            let body = ["consequence", "alternative"]
                .into_iter()
                .filter_map(|arm| seen.field(arm))
                .find(|arm| arm.contains(read));
            let body =
                body.map(|arm| arm.descendants().find(|part| part.is_statement() && !part.is_block()).unwrap_or(arm));
            self.fence_once(body.unwrap_or(seen), body.is_none());
        }
        Ok(())
    }

    /// The nearest statement after an access, or before it, that signals; and the access's own, in that function.
    fn signal(&self, site: &Site, is_after: bool) -> Option<(Code<'a>, Code<'a>)> {
        frames(site).into_iter().rev().find_map(|frame| {
            let access =
                self.project.statement(frame, Some(if is_after { AccessKind::Write } else { AccessKind::Read }))?;
            let parts = access.function()?.field("body")?.descendants().filter(|part| self.signals(*part, is_after, 0));
            let mut statements = parts.filter_map(Code::statement).filter(|statement| *statement != access);
            let signal = match is_after {
                true => statements.find(|statement| statement.range().start >= access.range().end),
                false => statements.filter(|statement| statement.range().start < access.range().start).last(),
            }?;
            // A poll is over only when its loop is.
            let poll =
                signal.ancestors().take_while(|outer| !outer.contains(access)).filter(|outer| outer.is_loop()).last();
            Some((poll.filter(|_| !is_after).unwrap_or(signal), access))
        })
    }

    fn signals(&self, code: Code<'a>, sends: bool, depth: usize) -> bool {
        let is_volatile = |place: Code<'a>| {
            let variable = place.root_variable().and_then(|(name, _)| self.project.declarator(name));
            place.text().contains("volatile") || variable.is_some_and(|variable| variable.is_declared("volatile"))
        };
        match code.callee() {
            Some(name) if name.starts_with("atomic") => {
                sends || code.parent().is_some_and(|it| it.kind() != "expression_statement")
            }
            Some(name) => {
                depth < 2
                    && self
                        .project
                        .functions(name)
                        .iter()
                        .flat_map(|f| f.descendants())
                        .any(|part| self.signals(part, sends, depth + 1))
            }
            None if sends => code.kind() == "assignment_expression" && code.target().is_some_and(is_volatile),
            None => {
                code.root_variable().is_some() && is_volatile(code) && code.ancestors().any(Code::is_loop)
                    || code.kind() == "pointer_expression" && is_volatile(code)
            }
        }
    }

    /// Whether a fence stands between two statements. One of block scope is given device scope.
    fn widen_fence(&mut self, from: Code<'a>, to: Code<'a>) -> bool {
        let between = from.range().start..to.range().start;
        let mut calls = from
            .function()
            .into_iter()
            .flat_map(Code::descendants)
            .filter(|part| between.contains(&part.range().start));
        let Some(fence) = calls.find(|call| call.callee().is_some_and(|name| name.starts_with("__threadfence"))) else {
            return false;
        };
        if fence.callee() == Some("__threadfence_block") {
            self.edits.replace(fence, fence.range(), FENCE.trim_end_matches(';').into());
        }
        true
    }

    fn fence_once(&mut self, statement: Code<'a>, after: bool) {
        match self.fenced.insert((statement, after)) {
            true if after => self.edits.after(statement, FENCE.into(), statement),
            true => self.edits.before(statement, FENCE.into()),
            false => {}
        }
    }
}
