//! How far an expression's value can differ among threads. When in doubt it varies, which costs only a ballot.

use super::{Code, Project};

/// How deep a chain of variables and calls is followed.
const MAX_DEPTH: usize = 12;

/// The threads that a value is the same in, or that a sync joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Warp,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Spread {
    Constant(i64),
    Uniform(Scope),
    /// `threadIdx.x`: the lane's number, plus a multiple of 32 that its warp shares.
    Thread,
    Varying,
}

impl Spread {
    fn scope(self) -> Option<Scope> {
        match self {
            Spread::Constant(_) => Some(Scope::Block),
            Spread::Uniform(scope) => Some(scope),
            Spread::Thread | Spread::Varying => None,
        }
    }

    /// Of any function of the two.
    fn mix(self, other: Spread) -> Spread {
        self.scope().zip(other.scope()).map_or(Spread::Varying, |(one, other)| Spread::Uniform(one.min(other)))
    }

    /// Of a choice between the two that all threads make alike.
    fn either(self, other: Spread) -> Spread {
        if self == other { self } else { self.mix(other) }
    }
}

const SAME: Spread = Spread::Uniform(Scope::Block);

impl<'a> Project<'a> {
    pub fn is_uniform(&self, expression: Code<'a>, scope: Scope) -> bool {
        self.spread(expression, &mut Vec::new()).scope() >= Some(scope)
    }

    /// `open` holds the variables whose spread is being worked out.
    fn spread(&self, code: Code<'a>, open: &mut Vec<Code<'a>>) -> Spread {
        let mut all = |parts: Vec<Code<'a>>| parts.into_iter().fold(SAME, |all, part| all.mix(self.spread(part, open)));
        match (code.kind(), code.text()) {
            ("number_literal", text) => number(text).map_or(SAME, Spread::Constant),
            ("true" | "false" | "null" | "char_literal" | "sizeof_expression" | "qualified_identifier", _) => SAME,
            (_, "threadIdx.x") => Spread::Thread,
            (_, "warpSize") => Spread::Constant(32),
            (_, "blockIdx" | "blockDim" | "gridDim") => SAME,
            ("identifier", _) => self.variable(code, open),
            ("parenthesized_expression", _) if code.bare() != code => self.spread(code.bare(), open),
            ("cast_expression", _) => code.field("value").map_or(Spread::Varying, |value| self.spread(value, open)),
            ("field_expression", _) => all(code.field("argument").into_iter().collect()),
            ("binary_expression", _) => {
                let [left, right] = ["left", "right"].map(|side| code.field(side).map(|side| self.spread(side, open)));
                left.zip(right).map_or(Spread::Varying, |(left, right)| combine(left, code.operator(), right))
            }
            ("call_expression", _) => match code.callee().unwrap_or_default() {
                "__syncthreads_or" | "__syncthreads_and" | "__syncthreads_count" => SAME,
                "__any" | "__all" | "__ballot" | "__any_sync" | "__all_sync" | "__ballot_sync" => {
                    Spread::Uniform(Scope::Warp)
                }
                "min" | "max" | "abs" | "static_cast" | "int" | "__popc" | "__ffs" | "__mul24" | "__umul24" => {
                    all(code.arguments())
                }
                _ => Spread::Varying,
            },
            (
                "unary_expression"
                | "update_expression"
                | "conditional_expression"
                | "comma_expression"
                | "subscript_expression"
                | "subscript_argument_list"
                | "pointer_expression"
                | "assignment_expression",
                _,
            ) => all(code.children()),
            _ => Spread::Varying,
        }
    }

    fn variable(&self, name: Code<'a>, open: &mut Vec<Code<'a>>) -> Spread {
        let Some(declarator) = self.declarator(name) else { return self.constant(name.text(), 0) };
        if open.contains(&declarator) {
            return SAME;
        }
        let declaration = declarator.parent().unwrap_or(declarator);
        if open.len() > MAX_DEPTH || declarator.is_declared("volatile") {
            return Spread::Varying;
        }
        open.push(declarator);
        let spread = match declarator.function() {
            Some(function) if !declarator.is_declared("__shared__") => {
                let first = match function.parameters().iter().position(|parameter| *parameter == declaration) {
                    Some(index) => self.parameter(function, index, open),
                    None => declarator.field("value").map_or(SAME, |value| self.spread(value, open)),
                };
                let changes = self.changes(declarator, function).into_iter();
                changes.fold(first, |all, change| all.mix(self.change(change, declaration, open)))
            }
            None if declaration.kind() == "field_declaration" && !declarator.is_declared("static") => Spread::Varying,
            None if declarator.is_declared("const") || declarator.is_declared("constexpr") => {
                let value = declarator.field("value").map(|value| self.spread(value, open));
                value.filter(|value| matches!(value, Spread::Constant(_))).unwrap_or(SAME)
            }
            _ => SAME,
        };
        open.pop();
        spread
    }

    fn parameter(&self, function: Code<'a>, index: usize, open: &mut Vec<Code<'a>>) -> Spread {
        if function.is_kernel() {
            return SAME;
        }
        // A default argument may well be `threadIdx.x`.
        let given = self
            .callers(function)
            .map(|call| call.arguments().get(index).map_or(Spread::Varying, |it| self.spread(*it, open)));
        given.reduce(Spread::either).unwrap_or(Spread::Varying)
    }

    /// The new value, and all that decides whether a thread gets it.
    fn change(&self, change: Code<'a>, declaration: Code<'a>, open: &mut Vec<Code<'a>>) -> Spread {
        let value = match change.kind() {
            "update_expression" => SAME,
            "assignment_expression" => change.field("right").map_or(Spread::Varying, |value| self.spread(value, open)),
            _ => Spread::Varying,
        };
        let controls = change.ancestors().take_while(|outer| !outer.contains(declaration));
        let deciding = controls.flat_map(|outer| {
            let jumps = outer
                .descendants()
                .filter(move |part| outer.is_loop() && matches!(part.kind(), "break_statement" | "continue_statement"));
            let guards = jumps.flat_map(move |jump| jump.ancestors().take_while(move |inner| *inner != outer));
            guards.chain([outer]).filter_map(|code| match code.operator() {
                "&&" | "||" => code.field("left"),
                _ => code.condition().filter(|_| !code.kind().starts_with("preproc")),
            })
        });
        deciding.fold(value, |all, condition| all.mix(self.spread(condition, open)))
    }

    /// A macro, an enumerator, or a constant from a header that is not the user's.
    fn constant(&self, name: &str, depth: usize) -> Spread {
        let looks_constant = name.trim_start_matches(['k', '_']).starts_with(char::is_uppercase);
        let bodies = self.macros(name).iter().map(|definition| definition.field("value").map_or("", Code::text));
        let spread = |body: &str| {
            let body = body.split("//").next().unwrap_or(body).split("/*").next().unwrap_or(body).trim();
            let words = body.split(|c: char| !c.is_alphanumeric() && c != '_');
            let mut names = words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()));
            match number(body.trim_matches(['(', ')'])) {
                Some(value) => Spread::Constant(value),
                None if depth < MAX_DEPTH && names.all(|name| self.constant(name, depth + 1).scope().is_some()) => SAME,
                None => Spread::Varying,
            }
        };
        bodies.map(spread).reduce(Spread::either).unwrap_or(if looks_constant { SAME } else { Spread::Varying })
    }
}

fn combine(left: Spread, operator: &str, right: Spread) -> Spread {
    use Spread::{Constant, Thread};
    let folded = |value: Option<i64>| value.map_or(SAME, Constant);
    match (left, operator, right) {
        (Constant(a), "+", Constant(b)) => folded(a.checked_add(b)),
        (Constant(a), "-", Constant(b)) => folded(a.checked_sub(b)),
        (Constant(a), "*", Constant(b)) => folded(a.checked_mul(b)),
        (Constant(a), "/", Constant(b)) => folded(a.checked_div(b)),
        (Thread, "<" | ">=" | "/", Constant(n)) | (Constant(n), ">" | "<=", Thread) if n % 32 == 0 => {
            Spread::Uniform(Scope::Warp)
        }
        (Thread, "<=" | ">", Constant(n)) if n % 32 == 31 => Spread::Uniform(Scope::Warp),
        (Thread, ">>", Constant(5..)) => Spread::Uniform(Scope::Warp),
        _ => left.mix(right),
    }
}

fn number(text: &str) -> Option<i64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| i64::from_str_radix(hex, 16).ok())
}
