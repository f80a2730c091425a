//! A node of the syntax tree that knows its text, and what C++ makes of it.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use tree_sitter::Node;

use super::Source;

const LOOPS: [&str; 4] = ["for_statement", "while_statement", "do_statement", "for_range_loop"];
/// What holds a list of statements.
const BLOCKS: [&str; 6] =
    ["compound_statement", "case_statement", "preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif"];

/// A node of a file's syntax tree.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub node: Node<'a>,
    pub source: &'a Source,
}

impl PartialEq for Code<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node.id() == other.node.id()
    }
}

impl Eq for Code<'_> {}

impl Hash for Code<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.node.id().hash(state);
    }
}

impl<'a> Code<'a> {
    fn with(self, node: Node<'a>) -> Code<'a> {
        Code { node, ..self }
    }

    pub fn kind(self) -> &'static str {
        self.node.kind()
    }

    pub fn range(self) -> Range<usize> {
        self.node.byte_range()
    }

    pub fn line(self) -> u32 {
        self.node.start_position().row as u32 + 1
    }

    pub fn text(self) -> &'a str {
        self.text_of(self.range())
    }

    /// It ends at the first byte that is not UTF-8.
    pub fn text_of(self, range: Range<usize>) -> &'a str {
        self.source.file.text[range].utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// Its tokens without comments, on one line.
    pub fn one_line(self) -> String {
        let mut text = String::new();
        let mut from = self.range().start;
        for comment in self.descendants().filter(|part| part.kind() == "comment") {
            text += self.text_of(from..comment.range().start);
            from = comment.range().end;
        }
        text += self.text_of(from..self.range().end);
        text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
    }

    pub fn field(self, name: &str) -> Option<Code<'a>> {
        self.node.child_by_field_name(name).map(|node| self.with(node))
    }

    pub fn operator(self) -> &'a str {
        self.field("operator").map_or("", Code::text)
    }

    pub fn parent(self) -> Option<Code<'a>> {
        self.node.parent().map(|node| self.with(node))
    }

    /// Itself first, then outward.
    pub fn ancestors(self) -> impl Iterator<Item = Code<'a>> {
        std::iter::successors(Some(self), |code| code.parent())
    }

    /// Without punctuation and comments.
    pub fn children(self) -> Vec<Code<'a>> {
        let mut cursor = self.node.walk();
        self.node
            .named_children(&mut cursor)
            .filter(|node| node.kind() != "comment")
            .map(|node| self.with(node))
            .collect()
    }

    /// Itself first, then in the order of the text.
    pub fn descendants(self) -> impl Iterator<Item = Code<'a>> {
        let mut cursor = self.node.walk();
        let mut is_done = false;
        std::iter::from_fn(move || {
            let next = (!is_done).then(|| self.with(cursor.node()));
            if !is_done && !cursor.goto_first_child() {
                while !is_done && !cursor.goto_next_sibling() {
                    is_done = !cursor.goto_parent();
                }
            }
            next
        })
    }

    pub fn contains(self, inner: Code<'a>) -> bool {
        std::ptr::eq(self.source, inner.source)
            && self.range().start <= inner.range().start
            && inner.range().end <= self.range().end
    }

    pub fn is_block(self) -> bool {
        BLOCKS.contains(&self.kind())
    }

    pub fn is_loop(self) -> bool {
        LOOPS.contains(&self.kind())
    }

    pub fn is_statement(self) -> bool {
        let is_header = || self.parent().is_some_and(|parent| parent.field("initializer") == Some(self));
        self.kind().ends_with("_statement") || self.is_loop() || self.kind() == "declaration" && !is_header()
    }

    pub fn statement(self) -> Option<Code<'a>> {
        self.ancestors().find(|code| code.is_statement())
    }

    /// The statements of its block; just itself if it is the unbraced body of something.
    pub fn siblings(self) -> Vec<Code<'a>> {
        self.parent().filter(|parent| parent.is_block()).map_or(vec![self], Code::children)
    }

    /// The function or the lambda that it is, or is in.
    pub fn function(self) -> Option<Code<'a>> {
        self.ancestors().find(|code| code.is_function())
    }

    /// Among statements, what the grammar takes for a definition is a macro before a block.
    pub fn is_function(self) -> bool {
        let is_among_statements =
            || self.parent().is_some_and(|outer| outer.kind() == "compound_statement" || outer.is_statement());
        self.is_lambda() || self.kind() == "function_definition" && !is_among_statements()
    }

    pub fn is_lambda(self) -> bool {
        self.kind() == "lambda_expression"
    }

    /// As in `if (int x = f(); x > 0)`.
    pub fn has_initializer(self) -> bool {
        self.field("condition").is_some_and(|clause| clause.field("initializer").is_some())
    }

    pub fn is_constexpr_if(self) -> bool {
        self.kind() == "if_statement" && self.node.child(1).is_some_and(|word| word.kind() == "constexpr")
    }

    /// What stands before the body of a function, a branch or a loop; all of any other statement.
    pub fn head(self) -> Vec<Code<'a>> {
        let bodies = ["body", "consequence", "alternative"].map(|name| self.field(name));
        if bodies == [None; 3] {
            vec![self]
        } else {
            self.children().into_iter().filter(|c| !bodies.contains(&Some(*c))).collect()
        }
    }

    /// All that is in a statement's head, but for the insides of lambdas.
    pub fn own_parts(self) -> impl Iterator<Item = Code<'a>> {
        let function = self.function();
        self.head().into_iter().flat_map(Code::descendants).filter(move |part| part.function() == function)
    }

    pub fn is_kernel(self) -> bool {
        if self.kind() != "function_definition" {
            return false;
        }
        let end = self.field("declarator").unwrap_or(self).range().start;
        let before = self.node.prev_sibling().map_or(0, |earlier| earlier.end_byte());
        self.text_of(self.range().start..end).contains("__global__")
            || self.source.kernel_macros.iter().any(|at| (before..end).contains(at))
    }

    /// The expression that a branch or a loop tests.
    pub fn condition(self) -> Option<Code<'a>> {
        let condition = self.field("condition")?;
        let inner = condition.field("value").filter(|_| condition.kind() == "condition_clause");
        Some(inner.unwrap_or(condition).bare())
    }

    /// Without the parentheses around it.
    pub fn bare(self) -> Code<'a> {
        match self.children()[..] {
            [inner] if self.kind() == "parenthesized_expression" => inner.bare(),
            _ => self,
        }
    }

    /// The last name of what a call calls.
    pub fn callee(self) -> Option<&'a str> {
        self.field("function").filter(|_| self.kind() == "call_expression").map(|name| name.last_name().text())
    }

    pub fn last_name(self) -> Code<'a> {
        self.field("name").or(self.field("field")).map_or(self, Code::last_name)
    }

    pub fn arguments(self) -> Vec<Code<'a>> {
        self.field("arguments").map_or(Vec::new(), Code::children)
    }

    pub fn parameter_list(self) -> Option<Code<'a>> {
        self.field("declarator")?.descendants().find(|part| part.kind() == "parameter_list")
    }

    pub fn parameters(self) -> Vec<Code<'a>> {
        let all = self.parameter_list().map_or(Vec::new(), Code::children);
        all.into_iter().filter(|parameter| parameter.text() != "void").collect()
    }

    /// Whether evaluating it twice, or earlier, could change anything but the values that it loads.
    pub fn has_effects(self) -> bool {
        self.descendants().any(|part| match part.kind() {
            "call_expression" => {
                !matches!(part.callee(), Some("min" | "max" | "abs" | "static_cast" | "int" | "unsigned"))
            }
            kind => matches!(kind, "assignment_expression" | "update_expression" | "declaration"),
        })
    }

    pub fn is_memory(self) -> bool {
        match self.kind() {
            "subscript_expression" => true,
            "pointer_expression" => self.operator() == "*",
            "field_expression" => {
                self.operator() == "->" || self.field("argument").is_some_and(|of| of.bare().is_memory())
            }
            _ => false,
        }
    }

    pub fn touches_memory(self) -> bool {
        self.descendants().any(Code::is_memory)
    }

    /// Its text, in parentheses unless it binds tighter than any binary operator.
    pub fn operand(self) -> String {
        if self.is_operand() { self.one_line() } else { format!("({})", self.one_line()) }
    }

    pub fn is_operand(self) -> bool {
        !matches!(
            self.kind(),
            "binary_expression" | "conditional_expression" | "assignment_expression" | "comma_expression"
        )
    }
}
