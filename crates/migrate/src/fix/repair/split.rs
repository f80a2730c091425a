//! Splits a statement in which lanes read what others write: all read, they meet, and all write.

use super::{Advice, Repair, in_macro};
use crate::fix::source::Code;
use crate::fix::uniformity::Scope;

pub const NEEDS_ATOMICS: &str = "several threads update one address at once, which no barrier can mend. Let one \
    thread do it, or use an atomic, such as `atomicAdd(&bins[index], 1)`, and drop any loop that tags a write and reads it back";

/// The innermost of the assignments that make up a statement that writes memory: the second in `a = s[t] = b`.
pub fn assignment(statement: Code) -> Option<Code> {
    let top = statement.children().pop().filter(|_| statement.kind() == "expression_statement")?;
    let chain = std::iter::successors(Some(top), |outer| outer.field("right"));
    let chain: Vec<Code> = chain.take_while(|link| link.kind() == "assignment_expression").collect();
    let writes_memory = |link: &&Code| link.field("left").is_some_and(|left| left.bare().is_memory());
    chain.iter().rfind(writes_memory).or(chain.first()).copied()
}

/// Whether the only memory that a statement can read is what it writes, as in `bins[i]++`.
pub fn updates_in_place(statement: Code) -> bool {
    let Some(target) = statement.descendants().find_map(Code::target) else { return false };
    let is_own = |part: Code| target.contains(part) || target.text().starts_with(part.text());
    let reads_more = |part: Code| part.callee().is_some() || part.is_memory() && !is_own(part);
    statement.kind() == "expression_statement" && !statement.descendants().any(reads_more)
}

impl<'a> Repair<'_, 'a> {
    /// Returns the statement that now has a meeting in its middle: this one, or the `if` that it was lifted out of.
    pub(super) fn split(&mut self, statement: Code<'a>, scope: Scope) -> Result<Code<'a>, Advice> {
        let parts = assignment(statement).and_then(|it| Some((it.field("left")?, it.operator(), it.field("right")?)));
        let is_expanded = |body: &str| body.contains(['=', ';']);
        if let Some(definition) = self.project.macro_in(statement, is_expanded) {
            return Err(in_macro(
                definition,
                "split its update into a read, `__syncwarp()`, a write and `__syncwarp()`",
            ));
        }
        let (left, operator, right) = parts.filter(|(left, ..)| !left.has_effects()).ok_or_else(|| {
            format!(
                "line {} reads and writes in a form that cannot be split safely. Read into a variable, call \
                 `__syncwarp()`, write, and call `__syncwarp()` again",
                statement.line()
            )
        })?;
        let start = statement.range().start;
        let operation = operator.trim_end_matches('=');
        let targets = statement.text_of(start..left.range().end).split_whitespace().collect::<Vec<_>>().join(" ");

        // `s[t] = sum = sum + s[t + k]` has its temporary already.
        let own =
            right.field("left").filter(|own| right.kind() == "assignment_expression" && own.kind() == "identifier");
        let own = own.filter(|_| operation.is_empty());
        let ty = self.project.type_of(left).or(self.for_cuda8.then(|| format!("__typeof__(+{})", left.one_line())));
        let branch = self.liftable(statement, scope).filter(|_| own.is_some() || ty.is_some());
        let outer = branch.unwrap_or(statement);
        let sync = self.sync(outer, false, scope)?;

        let (value, opening) = match own {
            Some(own) => (own.text().to_owned(), String::new()),
            None => {
                let (name, declaration) = self.temporary(outer, ty);
                if branch.is_some() && !declaration.is_empty() {
                    self.edits.before(outer, format!("{declaration}{name};"));
                }
                let declaration = if branch.is_some() { "" } else { &declaration };
                let old =
                    if operation.is_empty() { String::new() } else { format!("{} {operation} ", left.one_line()) };
                let binds =
                    right.is_operand() || matches!(operation, "+" | "-") && matches!(right.operator(), "*" | "/");
                let needs_parentheses = !operation.is_empty() && !binds;
                if needs_parentheses {
                    self.edits.replace(right, right.range().end..right.range().end, ")".into());
                }
                let opening = format!("{declaration}{name} = {old}{}", if needs_parentheses { "(" } else { "" });
                (name, opening)
            }
        };
        self.edits.replace(statement, start..right.range().start, opening);
        let guard = match branch.and_then(Code::condition) {
            Some(test) if self.project.is_stable(test, statement) => format!("if ({}) ", test.one_line()),
            Some(test) => format!("if ({}) ", self.hoist(outer, test)?),
            None => String::new(),
        };
        self.edits.after(outer, sync, statement);
        self.edits.after(outer, format!("{guard}{targets} = {value};"), statement);
        Ok(outer)
    }

    /// The `if` that only some threads enter, if this statement is all that it holds.
    fn liftable(&self, statement: Code<'a>, scope: Scope) -> Option<Code<'a>> {
        let body = statement.parent().filter(|block| block.children() == [statement]).unwrap_or(statement);
        let branch = body.parent().filter(|outer| outer.field("consequence") == Some(body))?;
        (branch.field("alternative").is_none()
            && !branch.has_initializer()
            && !self.uniformities.is_uniform(branch.condition()?, scope))
        .then_some(branch)
    }

    /// A variable's name, and what declares it unless an earlier statement of the block has done so.
    fn temporary(&mut self, statement: Code<'a>, ty: Option<String>) -> (String, String) {
        let block = statement.parent().filter(|parent| parent.is_block()).unwrap_or(statement);
        let Some(ty) = ty else { return (self.fresh_name("next", statement), "auto ".into()) };
        if let Some(name) = self.temporaries.get(&(block, ty.clone())) {
            return (name.clone(), String::new());
        }
        // Blocks side by side may use one name.
        let mut others = self.temporaries.iter().filter(|((other, _), _)| other.function() == block.function());
        let is_apart = others.clone().all(|((other, _), _)| !other.contains(block) && !block.contains(*other));
        let name = others.next().filter(|_| is_apart).map(|(_, name)| name.clone());
        let name = name.unwrap_or_else(|| self.fresh_name("next", statement));
        self.temporaries.insert((block, ty.clone()), name.clone());
        (name, ty + " ")
    }
}
