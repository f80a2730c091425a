//! What the project's macros may hide: jumps, and branches or loops around the code that follows them.

use std::ops::Range;

use super::{Code, Project};

/// How deeply macros that use others are followed.
const MAX_DEPTH: usize = 8;
const CONTROL: [&str; 5] = ["if", "else", "for", "while", "switch"];

/// The use of a macro such as `FOR_EACH(i, n)` or `IF_LEADER`, and the text that it decides on.
pub struct Opener<'a> {
    pub name: Code<'a>,
    pub governed: Range<usize>,
    /// That text, if it is one block.
    pub block: Option<Code<'a>>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl<'a> Project<'a> {
    fn bodies(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let bodies = self.macros(name).iter().filter_map(|definition| definition.field("value"));
        bodies.map(|body| body.text().split("//").next().unwrap_or_default().trim())
    }

    /// Whether `name` is a macro, and its body or that of one which it uses `is_it`.
    fn hides(&self, name: &str, is_it: &dyn Fn(&str) -> bool, depth: usize) -> bool {
        let through_others =
            |body| depth < MAX_DEPTH && words(body).any(|it| it != name && self.hides(it, is_it, depth + 1));
        self.bodies(name).any(|body| is_it(body) || through_others(body))
    }

    /// Whether `name` is one of `allowed`, or a macro that is made of nothing but those and numbers.
    pub fn stands_for_only(&self, name: &str, allowed: &[&str]) -> bool {
        let is_known = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_digit()) || allowed.contains(&word) || !self.macros(word).is_empty()
        };
        let has_other = |body: &str| !words(&body.replace(".x", "").replace(".y", "").replace(".z", "")).all(is_known);
        is_known(name) && !self.hides(name, &has_other, 0)
    }

    /// Whether `code` names a macro that can jump out of the statement that uses it.
    pub fn hides_jump(&self, code: Code<'a>, with_returns: bool) -> bool {
        let jumps = |body: &str| {
            let mut before_loops = words(body).take_while(|word| !["do", "for", "while", "switch"].contains(word));
            words(body).any(|word| word == "goto" || with_returns && word == "return")
                || before_loops.any(|word| word == "break" || word == "continue")
        };
        code.node.child_count() == 0 && self.hides(code.text(), &jumps, 0)
    }

    /// Whether a macro may evaluate its arguments in only some threads.
    pub fn hides_choice(&self, name: &str) -> bool {
        let chooses = |body: &str| {
            words(body).any(|word| CONTROL.contains(&word)) || ["?", "&&", "||"].iter().any(|it| body.contains(it))
        };
        self.hides(name, &chooses, 0)
    }

    /// Goes by tokens, since the grammar can only guess at such code.
    pub fn openers(&self, function: Code<'a>) -> Vec<Opener<'a>> {
        let is_token =
            |code: &Code| code.node.child_count() == 0 && !code.node.is_missing() && code.kind() != "comment";
        let tokens: Vec<Code<'a>> = function.descendants().filter(is_token).collect();
        let controls = |body: &str| words(body).any(|word| CONTROL.contains(&word));
        let opens_brace = |body: &str| controls(body) && body.matches('{').count() > body.matches('}').count();
        let mut openers = Vec::new();
        for (index, &name) in tokens.iter().enumerate().filter(|(_, name)| self.hides(name.text(), &controls, 0)) {
            let mut rest = &tokens[index + 1..];
            if rest.first().is_some_and(|next| next.text() == "(") {
                rest = &rest[group_length(rest, &[")"])..];
            }
            let Some(&next) = rest.first() else { continue };
            let start = next.range().start;
            if self.hides(name.text(), &opens_brace, 0) {
                openers.push(Opener { name, governed: start..function.range().end, block: None });
            } else if next.text() != ";" && !self.bodies(name.text()).all(|body| body.ends_with([';', '}'])) {
                let end = rest[group_length(rest, &[";", "}"]) - 1].range().end;
                let block = next.parent().filter(|block| block.kind() == "compound_statement" && next.text() == "{");
                openers.push(Opener { name, governed: start..end, block });
            }
        }
        openers
    }
}

/// How many tokens there are up to and with the first of `ends` that leaves no bracket open.
fn group_length(tokens: &[Code], ends: &[&str]) -> usize {
    let mut depth = 0;
    let is_end = |token: &Code| {
        depth += i32::from(["(", "{"].contains(&token.text())) - i32::from([")", "}"].contains(&token.text()));
        depth <= 0 && ends.contains(&token.text())
    };
    tokens.iter().position(is_end).map_or(tokens.len(), |last| last + 1)
}
