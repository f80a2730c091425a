//! The lanes that reach a place, as an expression that is right for every launch.
//!
//! The whole warp enters a kernel. Each branch on the way that can part its lanes gets a ballot on its condition, each
//! such loop a mask that shrinks as lanes leave, and each function that only some lanes call a parameter.

use super::{Advice, Repair};
use crate::fix::source::{Code, Scope};

pub const FULL: &str = "0xffffffffu";

/// Something on the way to a place that lets only some threads through.
enum Gate<'a> {
    /// Those go on for which `condition`, evaluated as `statement` begins, is `wanted`.
    Test {
        statement: Code<'a>,
        condition: Code<'a>,
        wanted: bool,
    },
    Loop(Code<'a>),
    /// No ballot can follow it.
    Tangle(Code<'a>),
}

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub code: Code<'a>,
    /// Just after the statement, and not at it.
    pub after: bool,
    /// Whether lanes that have left the kernel should be left out. Nothing waits for them, but a shuffle can name them.
    pub exactly: bool,
}

impl<'a> Repair<'_, 'a> {
    /// The call that makes the threads of `scope` that reach `place` wait for one another.
    pub(super) fn sync(&mut self, code: Code<'a>, after: bool, scope: Scope) -> Result<String, Advice> {
        let place = Place { code, after, exactly: false };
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

    pub(super) fn mask(&mut self, place: Place<'a>) -> Result<String, Advice> {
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

    /// `open` holds the functions whose callers are being looked at.
    pub(super) fn all_reach(&self, place: Place<'a>, scope: Scope, open: &mut Vec<Code<'a>>) -> bool {
        self.gates(place, scope).is_empty() && place.code.function().is_none_or(|f| self.all_call(f, scope, open))
    }

    fn all_call(&self, function: Code<'a>, scope: Scope, open: &mut Vec<Code<'a>>) -> bool {
        if function.is_kernel() || open.contains(&function) {
            return true;
        }
        open.push(function);
        self.project
            .callers(function)
            .all(|code| self.all_reach(Place { code, after: false, exactly: false }, scope, open))
    }

    /// Outermost first.
    fn gates(&self, place: Place<'a>, scope: Scope) -> Vec<Gate<'a>> {
        let varies = |condition: &Code<'a>| !self.project.is_uniform(*condition, scope);
        let mut gates = Vec::new();
        for inner in place.code.ancestors().take_while(|code| code.kind() != "function_definition") {
            let Some(outer) = inner.parent() else { break };
            let is = |field: &str| outer.field(field) == Some(inner);
            let test = |condition: Option<Code<'a>>, wanted| {
                let (condition, statement) = (condition.filter(varies)?.bare(), outer.statement()?);
                let is_first = statement == outer || !statement.is_loop() && !condition.has_effects();
                Some(if is_first { Gate::Test { statement, condition, wanted } } else { Gate::Tangle(outer) })
            };
            match outer.kind() {
                _ if outer.is_block() => {
                    let mut earlier = outer.children();
                    earlier
                        .retain(|code| code.range().end <= inner.range().start || place.after && *code == place.code);
                    gates.extend(earlier.into_iter().rev().filter_map(|code| self.departure(code, place, scope)));
                }
                "if_statement" | "conditional_expression" if !is("condition") => {
                    gates.extend(test(outer.condition(), is("consequence")));
                }
                "binary_expression" if is("right") && matches!(outer.operator(), "&&" | "||") => {
                    gates.extend(test(outer.field("left"), outer.operator() == "&&"));
                }
                "switch_statement" if is("body") => gates.extend(outer.condition().filter(varies).map(Gate::Tangle)),
                "lambda_expression" => gates.push(Gate::Tangle(outer)),
                _ if outer.is_loop() && !is("initializer") => {
                    let leaves = self.jumps(outer.field("body").unwrap_or(outer), scope, false);
                    let lanes_leave = leaves.iter().any(|jump| jump.kind() != "continue_statement");
                    if lanes_leave || outer.condition().or(outer.field("right")).is_some_and(|test| varies(&test)) {
                        gates.push(Gate::Loop(outer));
                    }
                }
                _ => {}
            }
        }
        gates.reverse();
        gates
    }

    /// The jumps out of `statement` that only some threads take.
    fn jumps(&self, statement: Code<'a>, scope: Scope, with_exits: bool) -> Vec<Code<'a>> {
        let is_partial = |jump: &Code<'a>| {
            let between = || jump.ancestors().take_while(|outer| statement.contains(*outer));
            let escapes = match jump.kind() {
                "return_statement" => with_exits || !jump.function().is_some_and(Code::is_kernel),
                "break_statement" => !between().any(|outer| outer.is_loop() || outer.kind() == "switch_statement"),
                "continue_statement" => !between().any(Code::is_loop),
                kind => kind == "goto_statement",
            };
            let conditions = || between().filter(|outer| !outer.is_block()).filter_map(Code::condition);
            escapes
                && !between().any(|outer| outer.kind() == "lambda_expression")
                && conditions().any(|condition| !self.project.is_uniform(condition, scope))
        };
        statement.descendants().filter(is_partial).collect()
    }

    /// The gate that an earlier statement is, if threads jump away in it.
    fn departure(&self, statement: Code<'a>, place: Place<'a>, scope: Scope) -> Option<Gate<'a>> {
        let simple = |jumps: Vec<Code<'a>>| {
            let condition = guard_of(statement, &jumps)?;
            Some(Gate::Test { statement, condition, wanted: false })
        };
        match self.jumps(statement, scope, false) {
            jumps if jumps.is_empty() => simple(self.jumps(statement, scope, place.exactly)),
            jumps => simple(jumps).or(Some(Gate::Tangle(statement))),
        }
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
        Ok(match (self.project.is_stable(condition, condition), wanted) {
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
        if let Some(test) = the_loop.condition().filter(|test| !self.project.is_uniform(*test, Scope::Warp)) {
            let is_volatile =
                |part: Code<'a>| self.project.declarator(part).is_some_and(|it| it.is_declared("volatile"));
            if test.has_effects() || test.descendants().filter(|part| part.kind() == "identifier").any(is_volatile) {
                return Err(tangled(the_loop));
            }
            let start = test.range().start;
            self.edits.replace(test, start..start, format!("{name} = __ballot_sync({name}, {}), ", truth(test)));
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
        let (project, called) = (self.project, function.declared_name().unwrap_or_default());
        let count = function.parameters().len();
        let alike = project.functions(called).iter().copied().filter(|other| other.parameters().len() == count);
        let is_plain =
            |f: &Code<'a>| f.parameters().iter().all(|parameter| parameter.kind() == "parameter_declaration");
        if !project.declared(called).is_empty() || !project.functions(called).iter().all(is_plain) {
            return Err(format!(
                "only some lanes of a warp call `{called}`. Give it a parameter for the mask, and let each caller pass \
                 `__ballot_sync(0xffffffff, condition)`, taken before its branch"
            ));
        }
        let append = |list: Code<'a>, text: String| {
            let last = list.children().pop().filter(|last| last.text() != "void");
            let inside = list.range().start + 1..list.range().end - 1;
            last.map_or((inside, text.clone()), |last| (last.range().end..last.range().end, format!(", {text}")))
        };
        for overload in alike {
            let name = self.fresh_name("mask", overload);
            let list = overload.parameter_list().ok_or(tangled(overload))?;
            let (range, text) = append(list, format!("unsigned {name} = {FULL}"));
            self.edits.replace(list, range, text);
            self.parameters.insert(overload, name);
        }
        for call in project.callers(function) {
            let mask = self.mask(Place { code: call, after: false, exactly: false })?;
            if let Some(list) = call.field("arguments").filter(|_| mask != FULL) {
                let (range, text) = append(list, mask);
                self.edits.replace(list, range, text);
            }
        }
        self.parameters.get(&function).cloned().ok_or(tangled(function))
    }
}

/// The condition of `if (condition) { ...; jump; }`, if that is what `statement` is and it holds no other jump.
fn guard_of<'a>(statement: Code<'a>, jumps: &[Code<'a>]) -> Option<Code<'a>> {
    let body = statement.field("consequence").filter(|_| statement.field("alternative").is_none())?;
    let last = if body.is_block() { body.children().pop()? } else { body };
    statement.condition().filter(|_| jumps == [last] && last.kind() != "goto_statement")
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
