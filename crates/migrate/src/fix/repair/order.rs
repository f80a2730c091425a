//! Puts as few meetings as will do between the two sides of each race.

use std::cmp::Reverse;

use super::gates::Point;
use super::steps::Step;
use super::{Advice, Race, Repair};
use crate::fix::source::Code;
use crate::fix::uniformity::Scope;

#[derive(Clone, Copy, PartialEq)]
enum Spot {
    Before,
    /// After its reads and before its write.
    Inside,
    After,
}

/// A meeting that has been added.
struct SyncPoint<'a> {
    statement: Code<'a>,
    spot: Spot,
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
            Step::AfterTest(_) | Step::Before(_) => (1, Reverse(race.scope), 0, Reverse(race.scope)),
            Step::Between(first, _) => (2, Reverse(race.scope), -(first.range().start as isize), Reverse(race.scope)),
            Step::Around(first, _) => (3, Reverse(race.scope), -(first.range().start as isize), Reverse(race.scope)),
        });
        let mut sync_points = Vec::new();
        let mut split = Vec::new();
        for (step, race, tag) in steps {
            if !sync_points.iter().any(|sync_point| serves(sync_point, step, &race)) {
                sync_points.extend(self.meet(step, race.scope, &mut split).map_err(|advice| (tag, advice))?);
            }
        }
        Ok(())
    }

    fn meet(
        &mut self,
        step: Step<'a>,
        scope: Scope,
        split: &mut Vec<Code<'a>>,
    ) -> Result<Option<SyncPoint<'a>>, Advice> {
        let returns = |code: Code| code.descendants().any(|part| part.kind() == "return_statement");
        let (statement, spot) = match step {
            Step::Inside(statement) if split.contains(&statement) => return Ok(None),
            Step::Inside(statement) => {
                split.push(statement);
                (self.split(statement, scope)?, Spot::Inside)
            }
            Step::AfterTest(branch) => {
                let sync = self.sync(branch, false, scope)?;
                self.hoist(branch, branch.condition().unwrap_or(branch))?;
                self.edits.before(branch, sync);
                (branch, Spot::Inside)
            }
            Step::Around(first, second) if returns(first) && !first.ancestors().any(Code::is_loop) => {
                return self.meet(Step::Before(second), scope, split);
            }
            Step::Before(statement) => {
                let sync = self.sync(statement, false, scope)?;
                self.edits.before(statement, sync);
                (statement, Spot::Before)
            }
            Step::Between(first, _) | Step::Around(first, _) => {
                match self.sync(first, true, scope) {
                    Ok(sync) => self.edits.after(first, sync, first),
                    Err(advice) => self.interrupt_branch(first, scope).ok_or(advice)?,
                }
                (first, Spot::After)
            }
        };
        Ok(Some(SyncPoint { statement, spot, scope }))
    }

    /// Closes the `if` around a statement after it, lets all threads meet, and opens the `if` again.
    fn interrupt_branch(&mut self, statement: Code<'a>, scope: Scope) -> Option<()> {
        let block = statement.parent()?;
        let branch = block
            .parent()
            .filter(|outer| outer.field("consequence") == Some(block) && outer.field("alternative").is_none())?;
        let test = branch.condition().filter(|_| !branch.has_initializer())?;
        // What the first part declares would be out of scope in the second, or stand for something else there.
        let (earlier, later): (Vec<_>, Vec<_>) =
            block.children().into_iter().partition(|it| it.range().start <= statement.range().start);
        let declared = Vec::from_iter(earlier.into_iter().flat_map(Code::declarators).filter_map(Code::declared_name));
        if later.into_iter().flat_map(Code::descendants).any(|name| declared.contains(&name.text())) {
            return None;
        }
        let is_open = branch.parent()?.is_block()
            && self.all_reach(Point { code: branch, after: true, exactly: false }, scope, &mut Vec::new());
        let sync = self.sync(branch, false, scope).ok().filter(|_| is_open)?;
        let test = if self.project.is_stable(test, block) { test.one_line() } else { self.hoist(branch, test).ok()? };
        for line in ["}".into(), sync, format!("if ({test}) {{")] {
            self.edits.after_outdented(statement, line);
        }
        Some(())
    }
}

fn serves(&SyncPoint { statement: at, spot, scope }: &SyncPoint, step: Step, race: &Race) -> bool {
    // Between warps a race shows no direction, so a barrier inside a statement is not taken to part its turns too.
    if matches!(step, Step::Around(first, _) if first == at) && spot == Spot::Inside && race.scope == Scope::Block {
        return false;
    }
    let is_after = |first: Code| match spot {
        _ if at != first => at.range().start > first.range().start,
        Spot::Inside => !race.writes[0],
        _ => spot == Spot::After,
    };
    let is_before = |second: Code| match spot {
        _ if at != second => at.range().start < second.range().start,
        Spot::Inside => race.writes[1],
        _ => spot == Spot::Before,
    };
    scope >= race.scope
        && match step {
            Step::Inside(statement) | Step::AfterTest(statement) => at == statement && spot == Spot::Inside,
            Step::Before(second) => at.parent() == second.parent() && is_before(second),
            Step::Between(first, second) => at.parent() == first.parent() && is_after(first) && is_before(second),
            Step::Around(first, second) => at.parent() == first.parent() && (is_after(first) || is_before(second)),
        }
}
