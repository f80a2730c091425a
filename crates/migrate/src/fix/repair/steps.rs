//! Where in the source the two sides of a race need threads to meet.

use report::{AccessKind, Frame};

use super::split::{NEEDS_ATOMICS, assignment, updates_in_place};
use super::{Advice, Race, Repair, frames, in_macro};
use crate::fix::source::Code;
use crate::fix::uniformity::Scope;

/// A gap in the source where threads have to wait for one another.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// Between a statement's reads and its write.
    Inside(Code<'a>),
    /// Between an `if`'s condition and its body.
    AfterTest(Code<'a>),
    /// Before a statement, in a function whose caller made the first access.
    Before(Code<'a>),
    /// After the first of two statements of one block, and before the second.
    Between(Code<'a>, Code<'a>),
    /// The same, where the second comes in the next turn of a loop or the next call of a function.
    Around(Code<'a>, Code<'a>),
}

impl<'a> Repair<'_, 'a> {
    /// Warps run in any order, so only the text can say which side is meant to come first: the earlier one, unless a
    /// barrier stands between them already.
    pub(super) fn oriented(&self, race: &Race) -> Result<Race, Advice> {
        let ([first, second], _) = self.sides(race)?;
        let mut race = race.clone();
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

    pub(super) fn steps(&self, race: &Race) -> Result<Vec<Step<'a>>, Advice> {
        let ([first, second], callees) = self.sides(race)?;
        let turns = self.turns(race, first, second);
        let around = |level: usize| turns.get(level).copied();
        let within_line = self.steps_within_line(race);
        if first == second && callees == [None; 2] && !within_line.is_empty() {
            return Ok(within_line.into_iter().chain(race.attempts.checked_sub(1).and_then(around)).collect());
        }
        // Where lanes take turns at calling a function, they have to meet in its caller.
        let is_in_turns =
            first.function().is_some_and(|function| !self.all_call(function, race.scope, &mut Vec::new()));
        if is_in_turns
            && race.attempts == 0
            && first != second
            && turns.len() > 1
            && !first.ancestors().any(Code::is_loop)
        {
            return Ok(turns[..1].into());
        }
        let natural = if first == second && callees != [None; 2] && race.attempts < 2 {
            match callees[1].and_then(|inner| child_of(inner.function()?.field("body")?, inner)) {
                Some(statement) => Step::Before(statement),
                None => Step::Inside(first),
            }
        } else if first == second {
            if let Some(definition) = self.project.macro_in(first, |body| body.contains(';')) {
                return Err(in_macro(definition, "put `__syncwarp()` between its accesses"));
            }
            let takes_turns = race.writes[0] || updates_in_place(first);
            match around(race.attempts) {
                Some(step) if takes_turns && (race.writes != [true; 2] || turns.len() > 1) => {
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
        // Once the two are apart within a turn, what is left is from the second to the first of the next.
        let later = if matches!(natural, Step::Between(..)) { self.turns(race, second, first) } else { turns.clone() };
        Ok([natural]
            .into_iter()
            .chain(race.attempts.checked_sub(1).and_then(|index| later.get(index).copied()))
            .collect())
    }

    /// nvcc may give all the statements of a line one column. So each is parted from the next, and each that may read
    /// what other lanes write is split.
    fn steps_within_line(&self, race: &Race) -> Vec<Step<'a>> {
        let [first, second] = &race.sides;
        let mut statements = self.project.statements(&first.frame);
        statements.retain(|statement| assignment(*statement).is_some() && statement.touches_memory());
        if !first.same_line(second) || statements.len() < 2 {
            return Vec::new();
        }
        let reads_others = |statement: &&Code<'a>| {
            assignment(**statement)
                .is_some_and(|it| ["left", "right"].iter().all(|side| it.field(side).is_some_and(Code::touches_memory)))
        };
        let next =
            |statement: Code<'a>| statement.siblings().into_iter().skip_while(|other| *other != statement).nth(1);
        let between = statements.iter().filter_map(|&statement| Some(Step::Between(statement, next(statement)?)));
        statements.iter().filter(reads_others).map(|statement| Step::Inside(*statement)).chain(between).collect()
    }

    /// A step for each loop around both sides, from the innermost out through the callers, and last for their function.
    fn turns(&self, race: &Race, first: Code<'a>, second: Code<'a>) -> Vec<Step<'a>> {
        let calls = frames(&race.sides[0]).into_iter().filter_map(|frame| self.project.statement(frame, None));
        let mut pairs =
            Vec::from_iter(calls.take_while(|call| call.function() != first.function()).map(|call| (call, call)));
        pairs.push((first, second));
        let in_loops = pairs.into_iter().rev().flat_map(|(first, second)| {
            let loops = first.ancestors().skip(1).filter(move |outer| outer.is_loop() && outer.contains(second));
            loops.filter_map(move |the_loop| between_turns(the_loop, first, second))
        });
        in_loops.chain(first.function().and_then(|function| between_turns(function, first, second))).collect()
    }

    /// The two sides' statements, in the innermost function that both are reached through by the same calls. For a side
    /// that is in a function which that statement calls, also its statement there.
    fn sides(&self, race: &Race) -> Result<([Code<'a>; 2], [Option<Code<'a>>; 2]), Advice> {
        let [one, other] = race.sides.each_ref().map(frames);
        let shared = one
            .iter()
            .zip(&other)
            .take_while(|(one, other)| (&one.file, one.line, one.column) == (&other.file, other.line, other.column))
            .count();
        let depth = shared.min(one.len() - 1).min(other.len() - 1);
        let statement = |frames: &[&Frame], depth: usize, writes: bool| {
            let access = if writes { AccessKind::Write } else { AccessKind::Read };
            self.statement(frames[depth], (depth + 1 == frames.len()).then_some(access))
        };
        let sides = [statement(&one, depth, race.writes[0])?, statement(&other, depth, race.writes[1])?];
        let callee =
            |frames: &[&Frame], writes| frames.get(depth + 1).and_then(|_| statement(frames, depth + 1, writes).ok());
        match sides[0].function() == sides[1].function() {
            true => Ok((sides, [callee(&one, race.writes[0]), callee(&other, race.writes[1])])),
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

/// The step that parts one run of the body of a loop or a function from the next.
fn between_turns<'a>(repeated: Code<'a>, first: Code<'a>, second: Code<'a>) -> Option<Step<'a>> {
    let body = repeated.field("body")?;
    let child = |inner: Code<'a>| if body.is_block() { child_of(body, inner) } else { Some(body) };
    let first = child(first)?;
    Some(Step::Around(first, child(second).unwrap_or(first)))
}
