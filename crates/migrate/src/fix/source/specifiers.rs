//! Macros that stand for `__device__ inline`, `__launch_bounds__(n)` and the like. No grammar can place them, so their
//! uses are blanked before a file is parsed.

use rustc_hash::FxHashMap;

use super::File;

const SPECIFIERS: [&str; 8] = [
    "__global__",
    "__device__",
    "__host__",
    "__forceinline__",
    "__noinline__",
    "__launch_bounds__",
    "__restrict__",
    "_Pragma",
];

#[derive(Clone, Copy, Default)]
struct Meaning {
    takes_arguments: bool,
    makes_kernel: bool,
}

/// The project's macros that stand for specifiers, by name.
pub struct Specifiers<'a>(FxHashMap<&'a [u8], Meaning>);

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !is_word(byte))
}

impl<'a> Specifiers<'a> {
    pub fn of(files: &'a [File]) -> Specifiers<'a> {
        let lines = files.iter().flat_map(|file| file.text.split(|&byte| byte == b'\n'));
        let definitions =
            lines.filter_map(|line| line.trim_ascii().strip_prefix(b"#")?.trim_ascii().strip_prefix(b"define"));
        let is_plain = |definition: &&[u8]| !definition.iter().any(|byte| b";{=\\".contains(byte));
        let definitions: Vec<&[u8]> = definitions.map(<[u8]>::trim_ascii).filter(is_plain).collect();
        let mut known = FxHashMap::<&[u8], Meaning>::default();
        // Twice, for those that are made of others.
        for definition in definitions.iter().chain(&definitions) {
            let (name, body) = definition.split_at(definition.iter().take_while(|byte| is_word(byte)).count());
            let is_specifier =
                |word: &[u8]| SPECIFIERS.iter().any(|it| it.as_bytes() == word) || known.contains_key(word);
            // One that holds the return type too cannot be left out.
            let has_type = words(body).any(|word| [&b"void"[..], b"int", b"float", b"double", b"bool"].contains(&word));
            if words(body).any(is_specifier) && !has_type {
                let makes_kernel =
                    words(body).any(|word| word == b"__global__" || known.get(word).is_some_and(|it| it.makes_kernel));
                known.insert(name, Meaning { takes_arguments: body.starts_with(b"("), makes_kernel });
            }
        }
        Specifiers(known)
    }

    /// Returns the offsets of those that stood for `__global__`.
    pub fn blank(&self, text: &mut [u8]) -> Vec<usize> {
        let mut kernels = Vec::new();
        let mut at = 0;
        let mut is_directive = false;
        while at < text.len() {
            let mut end = at + text[at..].iter().take_while(|byte| is_word(byte)).count().max(1);
            is_directive = text[at] == b'#' || is_directive && text[at] != b'\n';
            if let Some(meaning) = self.0.get(&text[at..end]).filter(|_| !is_directive) {
                if meaning.takes_arguments {
                    let mut depth = 0;
                    let closes = |byte: &u8| {
                        depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
                        depth == 0 && *byte != b' '
                    };
                    end += text[end..]
                        .iter()
                        .position(closes)
                        .filter(|&last| text[end + last] == b')')
                        .map_or(0, |last| last + 1);
                }
                text[at..end].iter_mut().filter(|byte| !byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
                kernels.extend(meaning.makes_kernel.then_some(at));
            }
            // Nor does the grammar know the specifiers of a lambda.
            if [&b"__device__"[..], b"__host__"].contains(&&text[at..end])
                && text[..at].trim_ascii_end().ends_with(b"]")
            {
                text[at..end].fill(b' ');
            }
            at = end;
        }
        kernels
    }
}
