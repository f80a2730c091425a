//! Splits a listing into functions and statements. Operands stay text until their kernel is lowered.

use ptx::Position;
use rustc_hash::FxHashMap;

use super::FERMI;
use crate::Error;

const KEPLER: u32 = 30;

/// How the lines between functions begin.
const HEADINGS: [&str; 4] = ["....", "Fatbin ", "member ", "===="];

/// One function, with the subroutines that were compiled into it.
pub(super) struct Section {
    pub name: String,
    pub arch: u32,
    pub position: Position,
    pub statements: Vec<Statement>,
}

/// One machine instruction of a listing.
pub(super) struct Statement {
    pub position: Position,
    pub address: u32,
    /// The first and the second word of a long instruction, if the listing shows them.
    pub encoding: Option<[u32; 2]>,
    /// Fermi's `!P0`, Tesla's `C0.NE`, or one of each kind.
    pub guards: Vec<String>,
    /// With its modifiers.
    pub mnemonic: String,
    /// Without spaces.
    pub operands: Vec<String>,
}

pub(super) fn error(position: Position, message: impl Into<String>) -> Error {
    Error { unit: 0, position, message: message.into() }
}

pub(super) fn sections(text: &str) -> Result<Vec<Section>, Error> {
    let mut sections: Vec<Section> = Vec::new();
    let mut arch = None;
    let mut is_open = false;
    let mut listed = FxHashMap::default();
    for (line, whole) in (1..).zip(text.lines()) {
        let words = whole.trim_start_matches('\u{feff}').trim();
        let position = Position { line, column: column(whole, words) };
        if let Some(number) = words.strip_prefix("code for sm_") {
            let number = number.trim_end_matches(char::is_alphabetic).parse::<u32>();
            arch = Some((number.map_err(|_| error(position, "expected an architecture such as `sm_20`"))?, position));
            is_open = false;
        } else if arch.is_some_and(|(arch, _)| arch >= KEPLER) {
            // Another machine's syntax.
        } else if let Some(name) = words.strip_prefix("Function").and_then(|rest| rest.trim_start().strip_prefix(':')) {
            let (arch, _) = arch.ok_or_else(|| error(position, "a line such as `code for sm_20` must come first"))?;
            if let Some(twin) = listed.insert(name.trim(), arch) {
                let advice = "list one architecture, with `cuobjdump -sass -arch`";
                return Err(error(position, format!("this function already came for sm_{twin}; {advice}")));
            }
            sections.push(Section { name: name.trim().into(), arch, position, statements: Vec::new() });
            is_open = true;
        } else if let Some(section) = sections.last_mut().filter(|_| is_open) {
            if HEADINGS.iter().any(|heading| words.starts_with(heading)) {
                is_open = false;
            } else if !words.is_empty() && !words.starts_with(".headerflags") && !words.starts_with("//") {
                section.push(Statement::parse(whole, words, line).map_err(|cause| error(position, cause))?)?;
            }
        } else if words.starts_with("/*") && words.contains(';') {
            return Err(error(position, "an instruction needs a line `Function : NAME` before it"));
        }
    }
    match (sections.iter().find(|section| section.statements.is_empty()), arch) {
        (Some(empty), _) => Err(error(empty.position, "this function has no instructions")),
        _ if !sections.is_empty() => Ok(sections),
        (_, Some((arch @ KEPLER.., position))) => Err(error(
            position,
            format!("only machine code for sm_1x and sm_2x is modelled, and this is for sm_{arch}"),
        )),
        _ => Err(error(Position { line: 1, column: 1 }, "expected `code for sm_NN`, and then `Function : NAME`")),
    }
}

/// Where `part`, a slice of `line`, begins.
fn column(line: &str, part: &str) -> u32 {
    (part.as_ptr().addr() - line.as_ptr().addr()) as u32 + 1
}

/// The inside of the comment that `text` begins with, and what follows it.
fn comment(text: &str) -> Option<(&str, &str)> {
    let (inside, rest) = text.trim_start().strip_prefix("/*")?.split_once("*/")?;
    Some((inside.trim(), rest.trim_start()))
}

/// The halves of 16 hexadecimal digits, in the order written.
fn halves(digits: &str) -> Option<[u32; 2]> {
    let bits = u64::from_str_radix(digits.strip_prefix("0x").filter(|digits| digits.len() == 16)?, 16).ok()?;
    Some([(bits >> 32) as u32, bits as u32])
}

impl Section {
    pub fn is_tesla(&self) -> bool {
        self.arch < FERMI
    }

    fn push(&mut self, statement: Statement) -> Result<(), Error> {
        if let Some(last) = self.statements.last().filter(|last| last.address >= statement.address) {
            return Err(error(statement.position, format!("this address does not come after {:#x}", last.address)));
        }
        self.statements.push(statement);
        Ok(())
    }

    pub fn statement_at(&self, address: u32) -> Option<usize> {
        self.statements.binary_search_by_key(&address, |statement| statement.address).ok()
    }
}

impl Statement {
    fn parse(whole: &str, words: &str, line: u32) -> Result<Statement, &'static str> {
        let (address, rest) = comment(words).ok_or("expected an address such as `/*0008*/`, then an instruction")?;
        let address = u32::from_str_radix(address, 16).map_err(|_| "the address is not a hexadecimal number")?;
        // CUDA 4 prints the encoding first, word by word. Later versions print it last, as one number.
        let (before, rest) = comment(rest).unwrap_or(("", rest));
        let (text, after) = rest.split_once(';').ok_or("the instruction does not end with `;`")?;
        let after = comment(after).and_then(|(digits, _)| halves(digits)).map(|[high, low]| [low, high]);

        let mut guards = Vec::new();
        let mut rest = text.trim_end();
        if let Some((guard, tail)) = rest.strip_prefix('@').and_then(|rest| rest.split_once(char::is_whitespace)) {
            guards.push(guard.to_owned());
            rest = tail.trim_start();
        }
        let (mnemonic, operands) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        if !mnemonic.starts_with(|first: char| first.is_ascii_uppercase()) {
            return Err("expected an opcode");
        }
        let mut operands: String = operands.split_whitespace().collect();
        if let (Some(open), Some(close)) = (operands.find("(C"), operands.find(')')) {
            guards.push(operands.get(open + 1..close).ok_or("the brackets do not match")?.into());
            operands.replace_range(open..=close, "");
        }
        let mut operands: Vec<String> = operands.split_terminator(',').map(String::from).collect();
        if operands.first().is_some_and(|first| first.starts_with('C') && first.contains('.')) {
            guards.push(operands.remove(0));
        }
        guards.retain(|guard| guard != "CC.T");
        let position = Position { line, column: column(whole, text) };
        Ok(Statement {
            position,
            address,
            encoding: halves(before).or(after),
            guards,
            mnemonic: mnemonic.into(),
            operands,
        })
    }

    pub fn opcode(&self) -> &str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.mnemonic.split('.').skip(1)
    }

    /// Whether it is marked `.S`, which ends one side of a branch.
    pub fn joins(&self) -> bool {
        self.modifiers().any(|modifier| modifier == "S")
    }

    /// Whether a Tesla instruction ends its thread, which only the encoding of a long one can say.
    pub fn exits(&self) -> Option<bool> {
        self.encoding.filter(|[first, _]| first & 3 == 1).map(|[_, second]| second & 3 == 1)
    }
}
