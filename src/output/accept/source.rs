//! What acceptance needs of a source file: the code on each line, and the comments that suppress findings.

use report::Kind;

const DIRECTIVE: &str = "warpcheck:";
/// Generated code may have lines of any length.
const MAX_QUOTE: usize = 400;

/// A source file, split into code and suppressing comments.
#[derive(Default)]
pub struct SourceFile {
    /// Each line less its comments.
    code: Vec<String>,
    pub comments: Vec<Comment>,
}

/// `// warpcheck: allow(KIND, ...): REASON`
pub struct Comment {
    pub line: u32,
    /// The line that it is about: its own, or else the next with code.
    pub subject: u32,
    /// The error says what is wrong with it.
    pub allows: Result<(Vec<Kind>, String), String>,
}

impl SourceFile {
    pub fn parse(text: &str) -> SourceFile {
        let mut is_in_block = false;
        SourceFile::of(text.lines().map(|line| split(line, &mut is_in_block)))
    }

    pub fn parse_python(text: &str) -> SourceFile {
        let mut open_quote = None;
        SourceFile::of(text.lines().map(|line| split_python(line, &mut open_quote)))
    }

    fn of<'a>(lines: impl Iterator<Item = (String, Vec<&'a str>)>) -> SourceFile {
        let mut file = SourceFile::default();
        for (number, (code, comments)) in (1..).zip(lines) {
            let directives = comments.into_iter().filter_map(directive);
            file.comments.extend(directives.map(|allows| Comment { line: number, subject: 0, allows }));
            if !code.trim().is_empty() {
                let waiting = file.comments.iter_mut().rev().take_while(|comment| comment.subject == 0);
                waiting.for_each(|comment| comment.subject = number);
            }
            file.code.push(code.trim().chars().take(MAX_QUOTE).collect());
        }
        file
    }

    pub fn code(&self, line: u32) -> Option<&String> {
        self.code.get(line.checked_sub(1)? as usize).filter(|code| !code.is_empty())
    }
}

/// A line's code, and the insides of its comments.
fn split<'a>(mut rest: &'a str, is_in_block: &mut bool) -> (String, Vec<&'a str>) {
    let mut code = String::new();
    let mut comments = Vec::new();
    while let Some(first) = rest.chars().next() {
        if *is_in_block {
            let (comment, after) = rest.split_once("*/").inspect(|_| *is_in_block = false).unwrap_or((rest, ""));
            comments.push(comment);
            rest = after;
        } else if let Some(comment) = rest.strip_prefix("//") {
            comments.push(comment);
            break;
        } else if let Some(after) = rest.strip_prefix("/*") {
            (rest, *is_in_block) = (after, true);
        } else {
            let length = if first == '"' { string_length(rest) } else { first.len_utf8() };
            let length =
                ["'\"'", "'\\\"'"].iter().find(|quote| rest.starts_with(**quote)).map_or(length, |it| it.len());
            code.push_str(&rest[..length]);
            rest = &rest[length..];
        }
    }
    (code, comments)
}

/// A line that starts within a long string is taken for CUDA C++, which is what findings point at there.
fn split_python<'a>(line: &'a str, open_quote: &mut Option<&'static str>) -> (String, Vec<&'a str>) {
    let is_in_string = open_quote.is_some();
    let mut rest = line;
    while let Some(first) = rest.chars().next().filter(|&first| first != '#' || open_quote.is_some()) {
        let opening = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
        let length = match (*open_quote, opening) {
            (Some(_), _) if first == '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
            (Some(quote), _) if rest.starts_with(quote) => open_quote.take().map_or(1, str::len),
            (None, Some(quote)) => open_quote.insert(quote).len(),
            _ => first.len_utf8(),
        };
        rest = &rest[length..];
    }
    open_quote.take_if(|quote| quote.len() == 1);
    let code = &line[..line.len() - rest.len()];
    let (code, mut comments) = if is_in_string { split(code, &mut false) } else { (code.into(), Vec::new()) };
    // Other tools' directives may come first.
    comments.extend(rest.match_indices('#').map(|(start, _)| &rest[start + 1..]));
    (code, comments)
}

fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |byte: u8| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    text.bytes().skip(1).position(closes).map_or(text.len(), |inside| inside + 2)
}

fn directive(comment: &str) -> Option<Result<(Vec<Kind>, String), String>> {
    let words = comment.trim_start_matches(['/', '*', '!', ' ', '\t']).strip_prefix(DIRECTIVE)?;
    words.trim_start().strip_prefix("allow").map(allowance)
}

fn allowance(text: &str) -> Result<(Vec<Kind>, String), String> {
    let parts = text.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let (kinds, reason) = parts.ok_or("it names no kind in brackets")?;
    let kinds = kinds.split(',').map(|name| kind(name.trim())).collect::<Result<_, _>>()?;
    match reason.trim_start_matches([':', '-', ' ', '\t']).trim() {
        "" => Err("it gives no reason".into()),
        reason => Ok((kinds, reason.into())),
    }
}

pub fn kind(name: &str) -> Result<Kind, String> {
    Kind::named(name).ok_or_else(|| format!("`{name}` is no kind of finding; `warpcheck explain` lists them"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_about_its_own_line_or_the_next_with_code() {
        let file = SourceFile::parse(concat!(
            "a; // warpcheck: allow(deadlock): one\n",
            "/* prose\n",
            " * warpcheck: allow(data-race, misaligned) two\n",
            " */\n",
            "b('\"'); /* x */ c; // warpcheck: allow(assertion) -- three\n",
            "puts(\"\\\" // warpcheck: allow(deadlock): only a string\"); // warpcheck: finds nothing here\n",
        ));
        let seen = file.comments.iter().map(|it| (it.line, it.subject, it.allows.clone().unwrap()));
        assert_eq!(
            Vec::from_iter(seen),
            [
                (1, 1, (vec![Kind::Deadlock], "one".into())),
                (3, 5, (vec![Kind::DataRace, Kind::Misaligned], "two".into())),
                (5, 5, (vec![Kind::Assertion], "three".into()))
            ]
        );
        assert_eq!(
            [0, 3, 5, 7].map(|line| file.code(line).map(String::as_str)),
            [None, None, Some("b('\"');  c;"), None]
        );
    }

    #[test]
    fn python_has_its_own_comments_outside_strings_and_cudas_within() {
        let file = SourceFile::parse_python(concat!(
            "a = n // 2  # noqa # warpcheck: allow(deadlock): one\n",
            "b = '/*', \"# warpcheck: allow(deadlock): only a string\"\n",
            "source = r'''\n",
            "#define N 4\n",
            "  c[i] = 0;  // warpcheck: allow(data-race): two\n",
            "'''\n",
            "# warpcheck: allow(assertion): three\n",
            "d()\n",
        ));
        assert_eq!(Vec::from_iter(file.comments.iter().map(|it| (it.line, it.subject))), [(1, 1), (5, 5), (7, 8)]);
        assert_eq!([1, 4, 5].map(|line| file.code(line).unwrap().as_str()), ["a = n // 2", "#define N 4", "c[i] = 0;"]);
    }
}
