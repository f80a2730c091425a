//! Tests whose text alone shows that they are uniform. This serves for templates that nothing instantiates, too.

use crate::fix::source::{Code, Project};

/// How many macros and loop counters are followed from a test.
const MAX_DEPTH: usize = 8;
const LAUNCH_CONSTANTS: [&str; 4] = ["warpSize", "blockIdx", "blockDim", "gridDim"];

impl<'a> Project<'a> {
    /// Whether a test is made only of constants, and of counters that a `for` steps by constants.
    pub(super) fn is_plainly_uniform(&self, test: Code<'a>) -> bool {
        test.statement().is_some_and(|it| it.is_constexpr_if() && it.condition() == Some(test))
            || self.is_plain(test, None, 0)
    }

    /// `counter` is taken to be plain, while its own steps are looked at.
    fn is_plain(&self, code: Code<'a>, counter: Option<Code<'a>>, depth: usize) -> bool {
        let all = |parts: Vec<Code<'a>>| parts.into_iter().all(|part| self.is_plain(part, counter, depth));
        match code.kind() {
            "number_literal" | "true" | "false" | "sizeof_expression" => true,
            "field_expression" => all(Vec::from_iter(code.field("argument"))),
            "parenthesized_expression" | "binary_expression" | "unary_expression" => all(code.children()),
            "update_expression" | "assignment_expression" => counter.is_some() && all(code.children()),
            "identifier" if depth < MAX_DEPTH => match self.declarator(code) {
                Some(variable) if Some(variable) == counter => true,
                Some(variable) => variable.is_template_parameter() || self.is_plain_counter(variable, depth + 1),
                None => self.stands_for_only(code.text(), &LAUNCH_CONSTANTS),
            },
            _ => false,
        }
    }

    fn is_plain_counter(&self, variable: Code<'a>, depth: usize) -> bool {
        let Some(declaration) = variable.parent() else { return false };
        let Some(the_loop) = declaration.parent().filter(|it| it.field("initializer") == Some(declaration)) else {
            return false;
        };
        let is_number =
            declaration.field("type").is_some_and(|ty| matches!(ty.kind(), "primitive_type" | "sized_type_specifier"));
        let is_step = |change: &Code<'a>| {
            the_loop.field("update") == Some(*change) && self.is_plain(*change, Some(variable), depth)
        };
        is_number
            && variable.field("value").is_some_and(|first| self.is_plain(first, None, depth))
            && !self.escapes(variable)
            && self.changes(variable, the_loop).iter().all(is_step)
    }
}
