//! Reads nvdisasm's text. Lines that say nothing about code are passed over.

use std::collections::HashMap;

use super::SourceLine;

/// Parts of the paths of CUDA's own headers, whose lines tell the user nothing.
const TOOLKIT_HEADERS: [&str; 3] = ["/targets/", "/bin/../include/", "/cuda/include/"];

/// The machine code of one function.
pub struct Section<'a> {
    pub name: &'a str,
    pub code: Vec<Instruction<'a>>,
    /// The index in `code` of each label.
    labels: HashMap<&'a str, usize>,
}

/// One line of machine code, as nvdisasm prints it.
pub struct Instruction<'a> {
    pub address: u32,
    pub place: Option<SourceLine>,
    /// Such as `@!P0`.
    pub guard: Option<&'a str>,
    /// With its modifiers.
    pub mnemonic: &'a str,
    pub operands: Vec<&'a str>,
    /// The labels that it names, nvdisasm's own annotation of where a `SYNC` or `BRX` goes included.
    labels: Vec<&'a str>,
}

pub fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    // The inline chain of the instructions to come, innermost first.
    let mut chain = Vec::new();
    let mut chain_is_used = false;
    for line in text.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix(".text.").and_then(|rest| rest.strip_suffix(':')) {
            sections.push(Section { name, code: Vec::new(), labels: HashMap::new() });
            chain.clear();
        }
        let Some(section) = sections.last_mut() else { continue };
        if let Some(place) = place(line) {
            if std::mem::take(&mut chain_is_used) {
                chain.clear();
            }
            chain.push(place);
        } else if let Some(label) = line.strip_suffix(':') {
            section.labels.insert(label, section.code.len());
        } else if let Some(instruction) = Instruction::parse(line) {
            let is_own = |place: &&SourceLine| !TOOLKIT_HEADERS.iter().any(|part| place.file.contains(part));
            section
                .code
                .push(Instruction { place: chain.iter().find(is_own).or(chain.last()).cloned(), ..instruction });
            chain_is_used = true;
        }
    }
    sections
}

/// From `//## File "a.cu", line 3`, which may go on with where that is inlined.
fn place(line: &str) -> Option<SourceLine> {
    let (file, rest) = line.strip_prefix("//## File \"")?.split_once("\", line ")?;
    Some(SourceLine { file: unescape(file), line: rest.split(' ').next()?.parse().ok()? })
}

/// Bytes beyond ASCII stand as `\303`.
fn unescape(path: &str) -> String {
    let mut parts = path.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let octal =
            part.split_at_checked(3).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 8).ok()?, rest)));
        let (byte, rest) = octal.unwrap_or((b'\\', part));
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Instruction<'a>> {
        let (address, rest) = line.strip_prefix("/*")?.split_once("*/")?;
        // Maxwell and Pascal issue the instructions between braces together.
        let rest = rest.trim_matches([' ', '\t', '{', '}', ';']);
        let (statement, annotation) = rest.split_once("(*").unwrap_or((rest, ""));
        let word = |text: &'a str| text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let (guard, statement) = match word(statement) {
            (guard, rest) if guard.starts_with('@') => (Some(guard), rest),
            _ => (None, statement),
        };
        let (mnemonic, operands) = word(statement);
        let annotated = annotation.split([' ', ',', '"']).filter(|word| word.starts_with(".L"));
        Some(Instruction {
            address: u32::from_str_radix(address, 16).ok()?,
            place: None,
            guard,
            mnemonic,
            operands: operands.split(',').map(str::trim).filter(|operand| !operand.is_empty()).collect(),
            labels: label(operands).into_iter().chain(annotated).collect(),
        })
    }

    pub fn opcode(&self) -> &'a str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.mnemonic.split('.').skip(1).any(|own| own == modifier)
    }

    fn jumps(&self) -> bool {
        match self.opcode() {
            // That is how ptxas leaves a long loop on sm_8x.
            "CALL" => self.labels.first().is_some_and(|label| label.starts_with(".L")),
            opcode => matches!(opcode, "BRA" | "BRX" | "JMP" | "SYNC" | "BRK" | "CONT"),
        }
    }

    /// `BRA.DIV` and `BRA.CONV` test whether the warp is whole, and before sm_80 have no operand to show it.
    fn is_conditional(&self) -> bool {
        let has_test = self.has("DIV") || self.has("CONV") || self.operands.iter().any(|text| label(text).is_none());
        self.guard.is_some() || self.opcode() == "BRA" && has_test
    }
}

fn label(operands: &str) -> Option<&str> {
    Some(operands.split_once("`(")?.1.split_once(')')?.0)
}

impl Section<'_> {
    /// Where a lane can go from the instruction at `index`; `None` stands for out of the function.
    pub fn successors(&self, index: usize) -> Vec<Option<usize>> {
        let instruction = &self.code[index];
        let inside = |index: usize| Some(index).filter(|&index| index < self.code.len());
        let mut all: Vec<_> = match instruction.opcode() {
            _ if instruction.jumps() => {
                instruction.labels.iter().map(|label| inside(*self.labels.get(label)?)).collect()
            }
            "EXIT" | "RET" | "BPT" => vec![None],
            _ => return vec![inside(index + 1)],
        };
        if instruction.is_conditional() {
            all.push(inside(index + 1));
        }
        all
    }

    /// The instruction's text, with addresses for labels.
    pub fn spell(&self, instruction: &Instruction) -> String {
        let address = |operand: &str| Some(self.code.get(*self.labels.get(label(operand)?)?)?.address);
        let spell = |operand: &&str| address(operand).map_or(operand.to_string(), |address| format!("{address:#x}"));
        let operands = instruction.operands.iter().map(spell).collect::<Vec<_>>().join(", ");
        format!("{} {} {operands}", instruction.guard.unwrap_or(""), instruction.mnemonic).trim().into()
    }
}
