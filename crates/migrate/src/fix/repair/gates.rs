//! What lets only some threads come to a place in the source.

use super::Repair;
use crate::fix::source::Code;
use crate::fix::uniformity::Scope;

const KEYWORDS: [&str; 10] = ["if", "else", "for", "while", "do", "switch", "return", "break", "continue", "goto"];

/// Something on the way to a place that lets only some threads through.
pub enum Gate<'a> {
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

/// A point in the source at which the threads that come there are asked about.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub code: Code<'a>,
    /// Just after the statement, and not at it.
    pub after: bool,
    /// Whether lanes that have left the kernel should be left out. Nothing waits for them, but a shuffle can name them.
    pub exactly: bool,
}

impl<'a> Repair<'_, 'a> {
    /// `open` holds the functions whose callers are being looked at.
    pub(super) fn all_reach(&self, place: Point<'a>, scope: Scope, open: &mut Vec<Code<'a>>) -> bool {
        self.gates(place, scope).is_empty() && place.code.function().is_none_or(|f| self.all_call(f, scope, open))
    }

    pub(super) fn all_call(&self, function: Code<'a>, scope: Scope, open: &mut Vec<Code<'a>>) -> bool {
        if function.is_kernel() || open.contains(&function) {
            return true;
        }
        open.push(function);
        !self.uniformities.has_unseen_caller(function, scope)
            && self
                .project
                .callers(function)
                .all(|code| self.all_reach(Point { code, after: false, exactly: false }, scope, open))
    }

    /// Outermost first.
    pub(super) fn gates(&self, place: Point<'a>, scope: Scope) -> Vec<Gate<'a>> {
        let varies = |condition: &Code<'a>| !self.uniformities.is_uniform(*condition, scope);
        let mut gates = Vec::new();
        for inner in place.code.ancestors().take_while(|code| !code.is_function()) {
            let Some(outer) = inner.parent() else { break };
            let is = |field: &str| outer.field(field) == Some(inner);
            let test = |condition: Option<Code<'a>>, wanted| {
                let condition = condition.map(Code::bare).filter(varies)?;
                let statement = outer.statement()?;

                let is_first = statement == outer && !outer.has_initializer()
                    || statement != outer
                        && !statement.is_loop()
                        && !condition.has_effects()
                        && !follows_other_code(outer, statement);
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
                "call_expression"
                    if is("arguments") && outer.callee().is_some_and(|it| self.project.hides_choice(it)) =>
                {
                    gates.push(Gate::Tangle(outer))
                }
                "for_range_loop" if is("body") && !self.uniformities.all_enter(inner, scope) => {
                    gates.push(Gate::Tangle(outer))
                }
                _ if outer.is_loop() && !is("initializer") => {
                    let leaves = self.jumps(outer.field("body").unwrap_or(outer), scope, false);
                    let lanes_leave = leaves.iter().any(|jump| jump.kind() != "continue_statement");
                    if lanes_leave || outer.condition().is_some_and(|test| varies(&test)) {
                        gates.push(Gate::Loop(outer));
                    }
                }
                _ => {}
            }
        }
        gates.extend(self.hidden_gate(place, scope).map(Gate::Tangle));
        gates.reverse();
        gates
    }

    /// A branch or a loop around a point that the syntax tree does not show: a macro's, one that was misread,
    /// or a `goto` that jumps back over it.
    fn hidden_gate(&self, place: Point<'a>, scope: Scope) -> Option<Code<'a>> {
        let function = place.code.function()?;
        let at = place.code.range();
        let opener = self.project.openers(function).into_iter().find(|opener| {
            let is_inside = |block: &Code<'a>| *block != place.code;
            let is_past = place.after && at.end >= opener.governed.end;
            at.start < opener.governed.end
                && opener.governed.start < at.end
                && !is_past
                && (!place.code.contains(opener.name) || place.after && opener.block.is_none())
                && !opener.block.filter(is_inside).is_some_and(|block| self.uniformities.all_enter(block, scope))
        });
        let labels =
            function.descendants().filter(|it| it.kind() == "labeled_statement" && it.range().start <= at.start);
        let labels: Vec<&str> = labels.filter_map(|it| it.field("label")).map(Code::text).collect();
        let jumps_back = |jump: &Code<'a>| {
            jump.kind() == "goto_statement"
                && jump.range().end > at.start
                && jump.field("label").is_some_and(|label| labels.contains(&label.text()))
        };
        let is_misread = |word: &Code<'a>| {
            word.range().start < at.end
                && KEYWORDS.contains(&word.text())
                && word.node.child_count() == 0
                && (word.kind() != word.text() || word.parent().is_some_and(|outer| outer.node.is_error()))
        };
        opener
            .map(|opener| opener.name)
            .or(function.descendants().find(is_misread))
            .or(function.descendants().find(jumps_back))
    }

    /// The jumps out of `statement` that only some threads take.
    pub(super) fn jumps(&self, statement: Code<'a>, scope: Scope, with_exits: bool) -> Vec<Code<'a>> {
        let returns_count = with_exits || !statement.function().is_some_and(Code::is_kernel);
        let is_partial = |jump: &Code<'a>| {
            let between = || jump.ancestors().take_while(|outer| statement.contains(*outer));
            let escapes = match jump.kind() {
                "return_statement" => returns_count,
                "break_statement" => !between().any(|outer| outer.is_loop() || outer.kind() == "switch_statement"),
                "continue_statement" => !between().any(Code::is_loop),
                "goto_statement" => true,
                _ => return self.project.hides_jump(*jump, returns_count) && jump.function() == statement.function(),
            };
            escapes
                && jump.function() == statement.function()
                && (between().any(|outer| self.parts(outer, scope)) || self.follows_partial_continue(*jump, scope))
        };
        statement.descendants().filter(is_partial).collect()
    }

    /// Whether threads that begin a statement together may take different ways through it.
    fn parts(&self, statement: Code<'a>, scope: Scope) -> bool {
        match (statement.kind(), statement.field("body"), statement.condition()) {
            ("for_range_loop", Some(body), _) => !self.uniformities.all_enter(body, scope),
            (_, _, Some(test)) => !statement.is_block() && !self.uniformities.is_uniform(test, scope),
            _ => {
                let mut openers = statement.function().into_iter().flat_map(|function| self.project.openers(function));
                openers.any(|opener| opener.governed.start == statement.range().start)
            }
        }
    }

    /// All the threads that come to such a jump may agree to take it, and those that went on to the next turn do not.
    fn follows_partial_continue(&self, jump: Code<'a>, scope: Scope) -> bool {
        let is_partial_continue = |earlier: Code<'a>| {
            earlier.kind() == "continue_statement"
                && earlier.ancestors().find(|outer| outer.is_loop()).is_some_and(|the_loop| the_loop.contains(jump))
                && earlier.ancestors().take_while(|outer| !outer.is_loop()).any(|outer| self.parts(outer, scope))
        };
        let earlier = jump.function().into_iter().flat_map(Code::descendants);
        jump.kind() != "continue_statement" && earlier.take_while(|code| *code != jump).any(is_partial_continue)
    }

    /// The gate that an earlier statement is, if threads jump away in it.
    fn departure(&self, statement: Code<'a>, place: Point<'a>, scope: Scope) -> Option<Gate<'a>> {
        let simple = |jumps: Vec<Code<'a>>| {
            let condition = guard_of(statement, &jumps)?;
            Some(Gate::Test { statement, condition, wanted: false })
        };
        match self.jumps(statement, scope, false) {
            jumps if jumps.is_empty() => simple(self.jumps(statement, scope, place.exactly)),
            jumps => simple(jumps).or(Some(Gate::Tangle(statement))),
        }
    }
}

/// The condition of `if (condition) { ...; jump; }`, if that is what `statement` is and it holds no other jump.
pub fn guard_of<'a>(statement: Code<'a>, jumps: &[Code<'a>]) -> Option<Code<'a>> {
    let body = statement.field("consequence").filter(|_| statement.field("alternative").is_none())?;
    let last = if body.is_block() { body.children().pop()? } else { body };
    statement.condition().filter(|_| jumps == [last] && last.kind() != "goto_statement" && !statement.has_initializer())
}

/// Whether `part` of `statement` runs only if, or only after, another part has. Then it cannot be moved in front.
fn follows_other_code(part: Code, statement: Code) -> bool {
    part.ancestors().take_while(|inner| *inner != statement).any(|inner| {
        inner.parent().is_some_and(|outer| match outer.kind() {
            "conditional_expression" => outer.field("condition") != Some(inner),
            "binary_expression" => matches!(outer.operator(), "&&" | "||") && outer.field("right") == Some(inner),
            "comma_expression" => outer.field("right") == Some(inner),
            "declaration" => outer.field("declarator") != Some(inner),
            _ => false,
        })
    })
}
