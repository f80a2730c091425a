//! Puts as few meetings as will do between the two sides of each race.

use std::cmp::Reverse;

use report::Frame;

use super::masks::Place;
use super::split::{NEEDS_ATOMICS, assignment, updates_in_place};
use super::{Advice, Race, Repair, frames, in_macro};
use crate::fix::source::{Code, Deed, Scope};

/// Where a race needs threads to meet.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// Between a statement's reads and its write.
    Inside(Code<'a>),
    /// Between an `if`'s condition and its body.
    AfterTest(Code<'a>),
    /// After the first of two statements of one block, and before the second.
    Between(Code<'a>, Code<'a>),
    /// The same, where the second comes in the next turn of a loop or the next call of a function.
    Around(Code<'a>, Code<'a>),
}

/// A meeting that has been added: in the middle of a statement, or else after it.
struct Meeting<'a> {
    statement: Code<'a>,
    is_inside: bool,
    scope: Scope,
}

impl<'a> Repair<'_, 'a> {
    pub(super) fn order(&mut self, races: &[(usize, &Race)]) -> Result<(), (usize, Advice)> {
        let mut steps = Vec::new();
        for &(tag, race) in races {
            let race = self.oriented(race).map_err(|advice| (tag, advice))?;
            let found = self.steps(&race).map_err(|advice| (tag, advice))?;
            steps.extend(found.into_iter().map(|step| (step, race.clone(), tag)));
        }
        // Going backward, a meeting right after the first side also serves all the races that start before it and end
        // after it. Barriers come first, since they serve warps too.
        steps.sort_by_key(|(step, race, _)| match *step {
            Step::Inside(code) => (0, Reverse(Scope::Block), code.range().start as isize, Reverse(race.scope)),
            Step::AfterTest(_) => (1, Reverse(race.scope), 0, Reverse(race.scope)),
            Step::Between(first, _) => (2, Reverse(race.scope), -(first.range().start as isize), Reverse(race.scope)),
            Step::Around(first, _) => (3, Reverse(race.scope), -(first.range().start as isize), Reverse(race.scope)),
        });
        let (mut meetings, mut split) = (Vec::new(), Vec::new());
        for (step, race, tag) in steps {
            if !meetings.iter().any(|meeting| serves(meeting, step, &race)) {
                meetings.extend(self.meet(step, race.scope, &mut split).map_err(|advice| (tag, advice))?);
            }
        }
        Ok(())
    }

    fn meet(&mut self, step: Step<'a>, scope: Scope, split: &mut Vec<Code<'a>>) -> Result<Option<Meeting<'a>>, Advice> {
        let (statement, is_inside) = match step {
            Step::Inside(statement) if split.contains(&statement) => return Ok(None),
            Step::Inside(statement) => {
                split.push(statement);
                (self.split(statement, scope)?, true)
            }
            Step::AfterTest(branch) => {
                let sync = self.sync(branch, false, scope)?;
                self.hoist(branch, branch.condition().unwrap_or(branch))?;
                self.edits.before(branch, sync);
                (branch, true)
            }
            Step::Around(first, second)
                if first.descendants().any(|part| part.kind() == "return_statement")
                    && !first.ancestors().any(Code::is_loop) =>
            {
                let sync = self.sync(second, false, scope)?;
                self.edits.before(second, sync);
                return Ok(Some(Meeting { statement: previous(second).unwrap_or(first), is_inside: false, scope }));
            }
            Step::Between(first, _) | Step::Around(first, _) => {
                match self.sync(first, true, scope) {
                    Ok(sync) => self.edits.after(first, sync, first),
                    Err(advice) => self.interrupt_branch(first, scope).ok_or(advice)?,
                }
                (first, false)
            }
        };
        Ok(Some(Meeting { statement, is_inside, scope }))
    }

    /// Closes the `if` around a statement after it, lets all threads meet, and opens the `if` again.
    fn interrupt_branch(&mut self, statement: Code<'a>, scope: Scope) -> Option<()> {
        let block = statement.parent()?;
        let branch = block
            .parent()
            .filter(|outer| outer.field("consequence") == Some(block) && outer.field("alternative").is_none())?;
        let test = branch.condition().filter(|test| self.project.is_stable(*test, block))?;
        let is_open = branch.parent()?.is_block()
            && self.all_reach(Place { code: branch, after: true, exactly: false }, scope, &mut Vec::new());
        let sync = self.sync(branch, false, scope).ok().filter(|_| is_open)?;
        for line in ["}".into(), sync, format!("if ({}) {{", test.one_line())] {
            self.edits.after(statement, format!("\u{8}{line}"), statement);
        }
        Some(())
    }

    /// Warps run in any order, so only the text can say which side is meant to come first: the earlier one, unless a
    /// barrier stands between them already.
    fn oriented(&self, race: &Race) -> Result<Race, Advice> {
        let ([first, second], mut race) = (self.sides(race)?, race.clone());
        let is_backward = if first == second { race.writes[0] } else { second.range().start < first.range().start };
        let between = first.range().end.min(second.range().end)..first.range().start.max(second.range().start);
        let has_barrier = self.project.calls("__syncthreads").iter().any(|call| {
            let is_sure = call
                .statement()
                .and_then(Code::parent)
                .is_some_and(|block| block.contains(first) && block.contains(second));
            is_sure && between.contains(&call.range().start)
        });
        if race.scope == Scope::Block && is_backward != has_barrier {
            race.sides.reverse();
            race.writes.reverse();
        }
        Ok(race)
    }

    fn steps(&self, race: &Race) -> Result<Vec<Step<'a>>, Advice> {
        let [first, second] = self.sides(race)?;
        let around = |level: usize| around(first, second, level);
        let natural = if first == second {
            if let Some(definition) = self.project.macro_in(first, |body| body.contains(';')) {
                return Err(in_macro(definition, "put `__syncwarp()` between its accesses"));
            }
            let takes_turns = race.writes[0] || updates_in_place(first);
            match around(race.attempts) {
                Some(step) if takes_turns && (race.writes != [true; 2] || first.ancestors().any(Code::is_loop)) => {
                    return Ok(vec![step]);
                }
                _ if takes_turns => return Err(NEEDS_ATOMICS.into()),
                _ if first.kind() == "if_statement" => Step::AfterTest(first),
                // A run between warps does not tell whether the race is within a turn or only from one to the next.
                _ if race.scope == Scope::Block && first.ancestors().any(Code::is_loop) => {
                    let inside = (race.attempts > 0).then_some(Step::Inside(first));
                    return Ok(around(race.attempts.saturating_sub(1)).into_iter().chain(inside).collect());
                }
                _ => Step::Inside(first),
            }
        } else if first.contains(second) && first.kind() == "if_statement" {
            // The compiler may have used the test's load for the body too.
            let reads_again = assignment(second).is_some() && !updates_in_place(second) && race.writes[1];
            let inside = (reads_again && second.touches_memory()).then_some(Step::Inside(second));
            let further = race.attempts.checked_sub(1).and_then(around);
            return Ok(inside.into_iter().chain([Step::AfterTest(first)]).chain(further).collect());
        } else if first.contains(second) {
            let inner = first.field("body").and_then(|body| child_of(body, second));
            let earlier = inner.and_then(previous).ok_or_else(|| {
                format!(
                    "the test of the loop at line {} reads what its body writes. Read into a variable, and call \
                     `__syncwarp()` before the write",
                    first.line()
                )
            })?;
            Step::Between(earlier, inner.unwrap_or(second))
        } else {
            let block = first.ancestors().find(|outer| outer.contains(second)).unwrap_or(first);
            match (child_of(block, first), child_of(block, second)) {
                (Some(one), Some(other)) if block.is_block() && one.range().start < other.range().start => {
                    Step::Between(one, other)
                }
                _ if !block.is_block() && !second.contains(first) && !block.ancestors().any(Code::is_loop) => {
                    return Err(format!(
                        "the two sides of the branch at line {} talk to each other, and no GPU ever promised which goes \
                         first. Make it two `if`s, with `__syncwarp()` between them",
                        block.line()
                    ));
                }
                _ => return Ok(around(race.attempts).into_iter().collect()),
            }
        };
        Ok([natural].into_iter().chain(race.attempts.checked_sub(1).and_then(around)).collect())
    }

    /// The two sides' statements, in the innermost function that both are reached through by the same calls.
    fn sides(&self, race: &Race) -> Result<[Code<'a>; 2], Advice> {
        let [one, other] = race.sides.each_ref().map(frames);
        let shared = one
            .iter()
            .zip(&other)
            .take_while(|(one, other)| (&one.file, one.line, one.column) == (&other.file, other.line, other.column))
            .count();
        let depth = shared.min(one.len() - 1).min(other.len() - 1);
        let statement = |frames: &[&Frame], writes: bool| {
            let deed = if writes { Deed::Write } else { Deed::Read };
            self.statement(frames[depth], if depth + 1 < frames.len() { Deed::Call } else { deed })
        };
        let sides = [statement(&one, race.writes[0])?, statement(&other, race.writes[1])?];
        match sides[0].function() == sides[1].function() {
            true => Ok(sides),
            false => Err("the two accesses are in functions with no caller in common that can be edited. Put `__syncwarp()` between the calls".into()),
        }
    }
}

fn previous(statement: Code) -> Option<Code> {
    statement.siblings().into_iter().take_while(|other| *other != statement).last()
}

fn child_of<'a>(block: Code<'a>, inner: Code<'a>) -> Option<Code<'a>> {
    inner.ancestors().find(|code| code.parent() == Some(block))
}

/// The step in the loop around both statements that is `level` loops out, or else in their function's body.
fn around<'a>(first: Code<'a>, second: Code<'a>, level: usize) -> Option<Step<'a>> {
    let mut repeated = first
        .ancestors()
        .skip(1)
        .filter(|outer| outer.contains(second) && (outer.is_loop() || outer.kind() == "function_definition"));
    let body = repeated.nth(level)?.field("body")?;
    let child = |inner: Code<'a>| if body.is_block() { child_of(body, inner) } else { Some(body) };
    let first = child(first)?;
    Some(Step::Around(first, child(second).unwrap_or(first)))
}

fn serves(meeting: &Meeting, step: Step, race: &Race) -> bool {
    let at = meeting.statement;
    // A meeting inside a statement comes after its reads and before its write.
    let is_after =
        |first: Code| at.range().start > first.range().start || at == first && !(meeting.is_inside && race.writes[0]);
    let is_before =
        |second: Code| at.range().start < second.range().start || at == second && meeting.is_inside && race.writes[1];
    meeting.scope >= race.scope
        && match step {
            Step::Inside(statement) | Step::AfterTest(statement) => at == statement && meeting.is_inside,
            Step::Between(first, second) => at.parent() == first.parent() && is_after(first) && is_before(second),
            Step::Around(first, second) => at.parent() == first.parent() && (is_after(first) || is_before(second)),
        }
}
