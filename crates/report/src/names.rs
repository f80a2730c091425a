//! Long C++ names, cut down to what tells one from another: the function, its class, and the functor or lambda that a
//! template is for.

use std::iter::Peekable;
use std::str::Chars;

/// A name up to this long is left alone.
const PLAIN: usize = 60;
/// A longer one keeps as many levels of template arguments as fit in this.
const ROOM: usize = 90;
/// Deeper arguments are not read.
const MAX_DEPTH: usize = 64;
const LAMBDA: &str = "{lambda";

/// What stands between two `::`.
#[derive(Default)]
struct Part {
    word: String,
    arguments: Vec<Name>,
}

/// A qualified name, without any parameter lists.
struct Name(Vec<Part>);

/// A long name without most of its namespaces and template arguments. The JSON has them.
pub fn short(name: &str) -> String {
    if name.len() <= PLAIN || !name.contains(['<', '{']) {
        return name.into();
    }
    let name = Name::parse(&mut name.chars().peekable(), 0);
    let outlines = (1..=name.depth()).map(|levels| name.outline(levels, 2));
    outlines.take_while(|outline| outline.len() <= ROOM).last().unwrap_or_else(|| name.outline(0, 2))
}

impl Name {
    /// Reads up to the `,` or `>` that ends an argument.
    fn parse(text: &mut Peekable<Chars>, depth: usize) -> Name {
        let mut parts = Vec::new();
        let mut part = Part::default();
        loop {
            let stem = part.word.trim_end_matches(['<', '>', '-']);
            let is_operator = stem.ends_with("operator");
            let Some(next) = text.next_if(|next| depth == 0 || is_operator || !",>".contains(*next)) else { break };
            match next {
                '(' if is_operator && text.next_if_eq(&')').is_some() => part.word += "()",
                '(' => skip_to_close(text, ['(', ')']),
                '<' if is_operator => part.word.push(next),
                '<' if depth == MAX_DEPTH => skip_to_close(text, ['<', '>']),
                '<' => loop {
                    part.arguments.push(Name::parse(text, depth + 1));
                    if text.next() != Some(',') {
                        break;
                    }
                },
                ':' if text.next_if_eq(&':').is_some() => parts.push(std::mem::take(&mut part)),
                _ => part.word.push(next),
            }
        }
        parts.push(part);

        // A lambda is known by the function around it, whose type and `operator()` say nothing.
        let last_lambda = parts.iter().rposition(Part::is_lambda).unwrap_or(0);
        for (index, part) in parts.iter_mut().enumerate() {
            let word = part.word.trim().trim_end_matches(" const");
            let word = if index < last_lambda { word.rsplit(' ').next().unwrap_or(word) } else { word };
            part.word = word.into();
        }
        let is_between_lambdas = |pair: &[Part]| pair[0].is_lambda() && pair[1].word == "operator()";
        while let Some(index) = parts[..parts.len() - 1].windows(2).position(is_between_lambdas) {
            parts.remove(index + 1);
        }
        parts.retain(|part| !part.word.is_empty());
        Name(parts)
    }

    fn depth(&self) -> usize {
        self.0.iter().flat_map(|part| &part.arguments).map(|argument| argument.depth() + 1).max().unwrap_or(0)
    }

    /// With so many `levels` of arguments, and at least its `last` parts.
    fn outline(&self, levels: usize, last: usize) -> String {
        let arguments = |part: &Part| match (levels, innermost_lambda(&part.arguments)) {
            _ if part.arguments.is_empty() => String::new(),
            (0, Some((_, lambda))) => format!("<.. {}>", lambda.words()),
            (0, None) => "<..>".into(),
            _ => format!("<{}>", Vec::from_iter(part.arguments.iter().map(|it| it.outline(levels - 1, 1))).join(", ")),
        };
        let parts = self.telling_parts(last).iter().map(|part| {
            // What follows the arguments, such as the `*` of a pointer, is in the word too.
            let stem = if part.arguments.is_empty() { &part.word } else { part.word.trim_end_matches(['*', '&']) };
            format!("{}{}{}", stem.trim_end_matches(" const"), arguments(part), &part.word[stem.len()..])
        });
        Vec::from_iter(parts).join("::")
    }

    fn words(&self) -> String {
        Vec::from_iter(self.telling_parts(1).iter().map(|part| part.word.as_str())).join("::")
    }

    /// From the first that is a template or holds a lambda. Those before it are likely to be namespaces.
    fn telling_parts(&self, last: usize) -> &[Part] {
        let template = self.0.iter().position(|part| !part.arguments.is_empty());
        let owner = self.0.iter().position(Part::is_lambda).map(|lambda| lambda.saturating_sub(1));
        let first = [template, owner].into_iter().flatten().fold(self.0.len().saturating_sub(last), usize::min);
        &self.0[first..]
    }
}

impl Part {
    fn is_lambda(&self) -> bool {
        self.word.starts_with(LAMBDA)
    }
}

/// Libraries wrap their user's lambda in their own, so the one that lies deepest is the user's.
fn innermost_lambda(names: &[Name]) -> Option<(usize, &Name)> {
    fn of_name(name: &Name) -> Option<(usize, &Name)> {
        let inner = name.0.iter().filter_map(|part| innermost_lambda(&part.arguments));
        let inner = inner.map(|(depth, lambda)| (depth + 1, lambda)).max_by_key(|(depth, _)| *depth);
        inner.or(name.0.iter().any(Part::is_lambda).then_some((0, name)))
    }
    names.iter().filter_map(of_name).max_by_key(|(depth, _)| *depth)
}

fn skip_to_close(text: &mut Peekable<Chars>, [open, close]: [char; 2]) {
    let mut depth = 1;
    text.find(|&next| {
        depth += i64::from(next == open) - i64::from(next == close);
        depth == 0
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: &str =
        "Tuple<Alpha, Bravo, Charlie, Delta, Echo, Foxtrot, Golf, Hotel, India, Juliett, Kilo, Lima, Mike>";

    #[test]
    fn a_member_keeps_its_own_name() {
        assert_eq!(short("a::b::Cell<int>::put"), "a::b::Cell<int>::put");
        assert_eq!(short(&format!("store::detail::Cell<{LONG}>::put")), "Cell<Tuple<..>>::put");
        assert_eq!(short(&format!("Cell<{LONG}*, (char)3>::operator<")), "Cell<Tuple<..>*, 3>::operator<");
        assert_eq!(short(&format!("(anonymous namespace)::Cell<{LONG}>::operator()")), "Cell<Tuple<..>>::operator()");
    }

    #[test]
    fn instances_of_one_template_keep_their_functor_or_lambda() {
        let functor = format!("at::native::elementwise<128, at::native::AddFunctor<{LONG}> >");
        assert_eq!(short(&functor), "native::elementwise<128, AddFunctor<Tuple<..>>>");

        let wrapped = |lambda: &str| {
            let arguments = LONG.trim_start_matches("Tuple<").trim_end_matches('>');
            short(&format!("launch<{arguments}, void lib::transform<{lambda}>(int, int)::{{lambda(int, int)#1}}>"))
        };
        assert_eq!(wrapped("app::sort(int*, int)::{lambda(int)#2}"), "launch<.. sort::{lambda#2}>");
        let nested = "gelu(Iterator&)::{lambda()#1}::operator()() const::{lambda(float)#3}";
        assert_eq!(wrapped(nested), "launch<.. gelu::{lambda#1}::{lambda#3}>");
    }

    #[test]
    fn any_text_gives_some_name() {
        for piece in ["<", "a<", ">", "(", "::", "{lambda", "operator<", "é<,"] {
            assert!(short(&format!("k{}", piece.repeat(20_000))).starts_with(['k', '{']) || piece == "::");
        }
    }
}
