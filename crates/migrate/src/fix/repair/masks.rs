//! The lanes that reach a place, as an expression that is right for every launch.
//!
//! The whole warp enters a kernel. Each branch on the way that can part its lanes gets a ballot on its condition, each
//! such loop a mask that shrinks as lanes leave, and each function that only some lanes call a parameter.

use super::gates::{Gate, Point, guard_of};
use super::{Advice, Repair};
use crate::fix::source::Code;
use crate::fix::uniformity::Scope;

pub const FULL: &str = "0xffffffffu";

impl<'a> Repair<'_, 'a> {
    /// The call that makes the threads of `scope` that reach `place` wait for one another.
    pub(super) fn sync(&mut self, code: Code<'a>, after: bool, scope: Scope) -> Result<String, Advice> {
        let place = Point { code, after, exactly: false };
        match scope {
            Scope::Warp => {
                self.mask(place).map(|mask| format!("__syncwarp({});", if mask == FULL { "" } else { &mask }))
            }
            Scope::Block if self.all_reach(place, scope, &mut Vec::new()) => Ok("__syncthreads();".into()),
            Scope::Block => Err(format!(
                "line {} needs `__syncthreads()`, but not every thread of the block comes there. Move the branch or the \
                 loop around it inside, so that all threads pass the barrier equally often",
                code.line()
            )),
        }
    }

    pub(super) fn mask(&mut self, place: Point<'a>) -> Result<String, Advice> {
        let mut mask = place.code.function().map_or(Ok(FULL.into()), |function| self.entry_mask(function))?;
        for gate in self.gates(place, Scope::Warp) {
            mask = match gate {
                Gate::Test { statement, condition, wanted } => self.ballot(statement, condition, wanted, &mask)?,
                Gate::Loop(the_loop) => self.loop_mask(the_loop, &mask)?,
                Gate::Tangle(code) => return Err(tangled(code)),
            };
        }
        Ok(mask)
    }

    fn ballot(
        &mut self,
        statement: Code<'a>,
        condition: Code<'a>,
        wanted: bool,
        outer: &str,
    ) -> Result<String, Advice> {
        if let Some(name) = self.masks.get(&(condition, wanted)) {
            return Ok(name.clone());
        }
        let predicate = self.predicate(statement, condition, wanted)?;
        let name = self.fresh_name("mask", statement);
        self.edits.before(statement, format!("const unsigned {name} = __ballot_sync({outer}, {predicate});"));
        self.masks.insert((condition, wanted), name.clone());
        Ok(name)
    }

    /// An `int` that can be computed just before `statement`, and says whether `condition` is `wanted`.
    fn predicate(&mut self, statement: Code<'a>, condition: Code<'a>, wanted: bool) -> Result<String, Advice> {
        Ok(match (self.project.is_repeatable(condition), wanted) {
            (true, true) => truth(condition),
            (true, false) => format!("!{}", condition.operand()),
            (false, _) => format!("{}{}", if wanted { "" } else { "!" }, self.hoist(statement, condition)?),
        })
    }

    /// Evaluates a condition once, before its statement, and returns the variable that holds it.
    pub(super) fn hoist(&mut self, statement: Code<'a>, condition: Code<'a>) -> Result<String, Advice> {
        if let Some(name) = self.hoisted.get(&condition) {
            return Ok(name.clone());
        }
        if condition.kind() == "declaration" || condition.descendants().any(super::intrinsics::is_collective) {
            return Err(tangled(statement));
        }
        let name = self.fresh_name("taken", statement);
        self.edits.before(statement, format!("const bool {name} = {};", condition.one_line()));
        self.edits.replace(condition, condition.range(), name.clone());
        self.hoisted.insert(condition, name.clone());
        Ok(name)
    }

    fn loop_mask(&mut self, the_loop: Code<'a>, outer: &str) -> Result<String, Advice> {
        if let Some(name) = self.masks.get(&(the_loop, true)) {
            return Ok(name.clone());
        }
        let body = the_loop.field("body").filter(|_| the_loop.kind() != "for_range_loop").ok_or(tangled(the_loop))?;
        let name = self.fresh_name("mask", the_loop);
        self.edits.before(the_loop, format!("unsigned {name} = {outer};"));
        self.masks.insert((the_loop, true), name.clone());
        if let Some(test) = the_loop.condition().filter(|test| !self.uniformities.is_uniform(*test, Scope::Warp)) {
            let start = test.range().start;
            if test.kind() == "declaration" {
                return Err(tangled(the_loop));
            }
            if self.project.is_repeatable(test) {
                self.edits.replace(test, start..start, format!("{name} = __ballot_sync({name}, {}), ", truth(test)));
            } else {
                let stays = self.fresh_name("stays", the_loop);
                let end = test.range().end;
                self.edits.before(the_loop, format!("bool {stays};"));
                self.edits.replace(test, start..start, format!("{stays} = ("));
                self.edits.replace(test, end..end, format!("), {name} = __ballot_sync({name}, {stays}), {stays}"));
            }
        }
        let mut some_have_skipped = false;
        for statement in if body.is_block() { body.children() } else { vec![body] } {
            let jumps = self.jumps(statement, Scope::Warp, false);
            if jumps.iter().all(|jump| jump.kind() == "continue_statement") {
                some_have_skipped |= !jumps.is_empty();
                continue;
            }
            let condition = guard_of(statement, &jumps).filter(|_| !some_have_skipped).ok_or(tangled(statement))?;
            let stays = self.predicate(statement, condition, false)?;
            self.edits.before(statement, format!("{name} = __ballot_sync({name}, {stays});"));
            self.masks.insert((condition, false), name.clone());
        }
        Ok(name)
    }

    /// The new parameter has a default, so callers that we do not see compile and mean what they meant.
    fn entry_mask(&mut self, function: Code<'a>) -> Result<String, Advice> {
        if let Some(name) = self.parameters.get(&function) {
            return Ok(name.clone());
        }
        if self.all_call(function, Scope::Warp, &mut Vec::new()) {
            return Ok(FULL.into());
        }
        let project = self.project;
        let called = function.declared_name().unwrap_or_default();
        let count = function.parameters().len();
        let is_alike = |other: &Code<'a>| {
            *other == function || !function.is_lambda() && !other.is_lambda() && other.parameters().len() == count
        };
        let alike = project.functions(called).iter().copied().filter(is_alike);
        let is_plain = |f: &Code<'a>| f.parameter_list().is_some_and(|list| !list.text().contains("..."));
        let prototypes = Vec::from_iter(project.declared(called).iter().filter_map(|declarator| declarator.parent()));
        if self.uniformities.has_unseen_caller(function, Scope::Warp)
            || prototypes.len() > project.functions(called).len()
            || !project.functions(called).iter().chain(&prototypes).all(is_plain)
        {
            return Err(format!(
                "only some lanes of a warp call the function at line {}. Give it a parameter for the mask, and let each caller pass \
                 `__ballot_sync(0xffffffff, condition)`, taken before its branch",
                function.line()
            ));
        }
        let append = |list: Code<'a>, text: String| {
            let last = list.children().pop().filter(|last| last.text() != "void");
            let inside = list.range().start + 1..list.range().end - 1;
            last.map_or((inside, text.clone()), |last| (last.range().end..last.range().end, format!(", {text}")))
        };
        // Only the first declaration may give the default.
        let prototypes =
            Vec::from_iter(prototypes.into_iter().filter(|prototype| prototype.parameters().len() == count));
        for list in prototypes.iter().filter_map(|prototype| prototype.parameter_list()) {
            let (range, text) = append(list, format!("unsigned mask = {FULL}"));
            self.edits.replace(list, range, text);
        }
        let default = if prototypes.is_empty() { format!(" = {FULL}") } else { String::new() };
        for overload in alike {
            let name = self.fresh_name("mask", overload);
            let list = overload.parameter_list().ok_or(tangled(overload))?;
            let (range, text) = append(list, format!("unsigned {name}{default}"));
            self.edits.replace(list, range, text);
            self.parameters.insert(overload, name);
        }
        for call in project.callers(function) {
            let mask = self.mask(Point { code: call, after: false, exactly: false })?;
            if let Some(list) = call.field("arguments").filter(|_| mask != FULL) {
                // The arguments that it left to their defaults now have one after them.
                let declared = prototypes.first().unwrap_or(&function).parameters();
                let defaults = declared.iter().skip(call.arguments().len()).filter_map(|it| it.field("default_value"));
                let arguments = Vec::from_iter(defaults.map(Code::one_line).chain([mask]));
                let (range, text) = append(list, arguments.join(", "));
                self.edits.replace(list, range, text);
            }
        }
        self.parameters.get(&function).cloned().ok_or(tangled(function))
    }
}

/// A ballot takes an `int`, to which a pointer, a float or a long does not convert as it does to `bool`.
fn truth(condition: Code) -> String {
    match condition.operator() {
        "<" | "<=" | ">" | ">=" | "==" | "!=" | "&&" | "||" | "!" => condition.one_line(),
        _ => format!("{} != 0", condition.operand()),
    }
}

fn tangled(code: Code) -> Advice {
    format!(
        "lanes part at line {} in a way that no ballot before it can follow. Keep all lanes in the code, with a flag for \
         those that have nothing to do, and run `warpcheck fix` again",
        code.line()
    )
}
