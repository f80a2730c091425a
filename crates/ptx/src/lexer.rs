//! Text to tokens, one at a time. The lexer never fails: what it cannot read becomes a token that no rule accepts.

use crate::Position;

/// The class of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// `ld`, `%r1`, `$L__BB0_1` or `_`.
    Word,
    /// A directive, type or modifier, with its dot: `.reg`, `.2d`, `.shared::cta`.
    Dotted,
    Number,
    /// With its quotes and escapes as written.
    String,
    /// An operator, a bracket, or a character that has no use in PTX.
    Symbol,
    UnclosedComment,
    UnclosedString,
    End,
}

/// A word, number, string or symbol, and where it stands.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub position: Position,
}

impl Token<'_> {
    /// A word other than `WARP_SZ`, which is a constant.
    pub fn is_name(&self) -> bool {
        self.kind == TokenKind::Word && self.text != "WARP_SZ"
    }

    /// The token as an error message names it.
    pub fn describe(&self) -> String {
        const SHOWN_CHARACTERS: usize = 40;
        match self.kind {
            TokenKind::End => "the end of the file".into(),
            TokenKind::String => "a string".into(),
            TokenKind::UnclosedComment => "a comment that never ends".into(),
            TokenKind::UnclosedString => "a string that never ends".into(),
            _ if self.text.len() > SHOWN_CHARACTERS => format!("`{:.SHOWN_CHARACTERS$}...`", self.text),
            _ if self.text.bytes().all(|byte| byte.is_ascii_graphic()) => format!("`{}`", self.text),
            _ => format!("`{}`", self.text.escape_debug()),
        }
    }
}

/// A cursor that cuts PTX text into tokens.
#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    line: u32,
    /// Where the line began, moved up by the extra bytes of its wide characters so that columns count characters.
    line_start: usize,
}

const WORD_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

fn is_word_byte(byte: u8) -> bool {
    WORD_BYTES[usize::from(byte)]
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.strip_prefix('\u{feff}').unwrap_or(text), offset: 0, line: 1, line_start: 0 }
    }

    pub fn next(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.offset;
        let position = Position { line: self.line, column: (start - self.line_start + 1) as u32 };
        let kind = match (self.byte(0), self.byte(1)) {
            (b'0'..=b'9', _) => self.number(),
            (first, second) if is_word_byte(first) || (first == b'%' && is_word_byte(second)) => {
                self.word_after(1);
                TokenKind::Word
            }
            (b'.', second) if is_word_byte(second) => {
                self.word_after(1);
                while self.byte(0) == b':' && self.byte(1) == b':' {
                    self.word_after(2);
                }
                TokenKind::Dotted
            }
            (b'"', _) => self.string(),
            (b'/', b'*') => {
                self.offset = self.text.len();
                TokenKind::UnclosedComment
            }
            (b'<', b'<' | b'=') | (b'>', b'>' | b'=') | (b'=' | b'!', b'=') | (b'&', b'&') | (b'|', b'|') => {
                self.offset += 2;
                TokenKind::Symbol
            }
            _ => match self.text[start..].chars().next() {
                Some(character) => {
                    self.pass(character.len_utf8());
                    TokenKind::Symbol
                }
                None => TokenKind::End,
            },
        };
        Token { kind, text: &self.text[start..self.offset], position }
    }

    /// Reads the last token again, as a number: only the parser can tell `.5` from the modifier `.2d`.
    pub fn reread_as_number(&mut self, last: Token<'a>) -> Token<'a> {
        self.offset -= last.text.len();
        let start = self.offset;
        Token { kind: self.number(), text: &self.text[start..self.offset], ..last }
    }

    /// Moves over data without making tokens of it, up to a closing brace or anything that could hide one.
    pub fn skip_data(&mut self) {
        let rest = &self.text.as_bytes()[self.offset..];
        self.pass(rest.iter().position(|byte| matches!(byte, b'}' | b'/' | b'"')).unwrap_or(rest.len()));
    }

    /// The byte `ahead` of the cursor, or 0 past the end.
    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.offset + ahead).copied().unwrap_or(0)
    }

    /// Moves over text that may hold line ends and wide characters.
    fn pass(&mut self, length: usize) {
        for &byte in &self.text.as_bytes()[self.offset..][..length] {
            self.offset += 1;
            match byte {
                b'\n' => (self.line, self.line_start) = (self.line + 1, self.offset),
                0x80..0xc0 => self.line_start += 1,
                _ => {}
            }
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.byte(0) {
                b' ' | b'\t' | b'\r' | b'\x0b' | b'\x0c' => self.offset += 1,
                b'\n' => self.pass(1),
                b'/' if self.byte(1) == b'/' => self.skip_line(),
                b'#' if self.at_line_marker() => self.skip_line(),
                b'/' if self.byte(1) == b'*' => match self.text[self.offset + 2..].find("*/") {
                    Some(inside) => self.pass(inside + "/**/".len()),
                    None => return,
                },
                _ => return,
            }
        }
    }

    fn skip_line(&mut self) {
        let rest = &self.text[self.offset..];
        self.pass(rest.find('\n').unwrap_or(rest.len()));
    }

    /// At `# 3 "file"` or `#line 3`, which the C preprocessor leaves behind.
    fn at_line_marker(&self) -> bool {
        let rest = &self.text[self.offset + 1..];
        rest.strip_prefix("line").unwrap_or(rest).trim_start_matches(' ').starts_with(|c: char| c.is_ascii_digit())
    }

    fn word_after(&mut self, prefix: usize) {
        let rest = &self.text.as_bytes()[self.offset + prefix..];
        self.offset += prefix + rest.iter().position(|&byte| !is_word_byte(byte)).unwrap_or(rest.len());
    }

    /// Takes all that could belong to a number; the parser says whether it is one.
    fn number(&mut self) -> TokenKind {
        let is_decimal = !matches!(self.byte(1).to_ascii_lowercase(), b'x' | b'f' | b'd');
        self.word_after(0);
        if is_decimal && self.byte(0) == b'.' {
            self.word_after(1);
        }
        if is_decimal && self.text[..self.offset].ends_with(['e', 'E']) && matches!(self.byte(0), b'+' | b'-') {
            self.word_after(1);
        }
        TokenKind::Number
    }

    fn string(&mut self) -> TokenKind {
        let rest = &self.text.as_bytes()[self.offset..];
        let mut length = 1;
        let kind = loop {
            match rest[length..] {
                [b'"', ..] => {
                    length += 1;
                    break TokenKind::String;
                }
                [] | [b'\n', ..] => break TokenKind::UnclosedString,
                [b'\\', b'"' | b'\\', ..] => length += 2,
                _ => length += 1,
            }
        };
        self.pass(length);
        kind
    }
}

/// The text that a string token stands for. Compilers write the bytes of a non-ASCII path as octal escapes.
pub fn unquote(token: &str) -> String {
    let mut rest = &token.as_bytes()[1..token.len() - 1];
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', b'0'..=b'7', ..] => {
                let digits = rest[1..].iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
                digits.fold((0, 1), |(value, length), digit| (value << 3 | (digit - b'0'), length + 1))
            }
            [b'\\', b'b', ..] => (b'\x08', 2),
            [b'\\', b'f', ..] => (b'\x0c', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped @ (b'\\' | b'"' | b'\''), ..] => (escaped, 2),
            [plain, ..] => (plain, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
