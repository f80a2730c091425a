//! Device `printf`. As with a real driver, the host's C library formats each value.

use std::ffi::{CString, c_int, c_long};

/// Widths and precisions beyond this are cut to it.
const MAX_FIELD: i32 = 4096;

/// Where `printf` gets its values.
pub(super) trait Arguments {
    type Error;

    /// The next argument, of 64 bits or 32.
    fn next(&mut self, wide: bool) -> Result<u64, Self::Error>;

    /// The string at `address`, or its first `limit` bytes.
    fn string(&mut self, address: u64, limit: usize) -> Result<Vec<u8>, Self::Error>;
}

enum Argument {
    Int(c_int),
    Long(c_long),
    Double(f64),
    Text(CString),
}

/// Returns the text, and the number of arguments that it took.
pub(super) fn format<A: Arguments>(mut format: &[u8], arguments: &mut A) -> Result<(Vec<u8>, u32), A::Error> {
    let mut text = Vec::new();
    let mut count = 0;
    loop {
        text.extend(take(&mut format, |byte| byte != b'%'));
        let whole = format;
        if format.split_off_first().is_none() {
            return Ok((text, count));
        }
        let flags = String::from_utf8_lossy(take(&mut format, |byte| b"-+ #0".contains(&byte)));
        let width = number(&mut format, arguments)?
            .filter(|width| *width != 0)
            .map_or(String::new(), |width| width.to_string());
        let precision = match take(&mut format, |byte| byte == b'.') {
            [] => None,
            _ => usize::try_from(number(&mut format, arguments)?.unwrap_or(0)).ok(),
        };
        let length = take(&mut format, |byte| b"hlzjt".contains(&byte));
        let wide = length.iter().any(|byte| *byte != b'h');
        let conversion = format.split_off_first().map_or('\0', |byte| char::from(*byte));
        let (length, argument) = match conversion {
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' if wide => ("l", Argument::Long(arguments.next(true)? as c_long)),
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' => {
                (&"hh"[..length.len().min(2)], Argument::Int(arguments.next(false)? as c_int))
            }
            'c' => ("", Argument::Int(arguments.next(false)? as c_int)),
            'p' => ("", Argument::Long(arguments.next(true)? as c_long)),
            'f' | 'F' | 'e' | 'E' | 'g' | 'G' | 'a' | 'A' => {
                ("", Argument::Double(f64::from_bits(arguments.next(true)?)))
            }
            's' => {
                let bytes = match arguments.next(true)? {
                    0 => b"(null)".to_vec(),
                    address => arguments.string(address, precision.unwrap_or(usize::MAX))?,
                };
                ("", Argument::Text(CString::new(bytes).unwrap_or_default()))
            }
            _ => {
                text.extend(if conversion == '%' { b"%" } else { &whole[..whole.len() - format.len()] });
                continue;
            }
        };
        let precision = precision.map_or(String::new(), |precision| format!(".{precision}"));
        text.extend(c_format(format!("%{flags}{width}{precision}{length}{conversion}"), &argument));
        count += 1;
    }
}

fn take<'a>(text: &mut &'a [u8], belongs: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| belongs(**byte)).count());
    taken
}

fn number<A: Arguments>(format: &mut &[u8], arguments: &mut A) -> Result<Option<i32>, A::Error> {
    if let Some(rest) = format.strip_prefix(b"*") {
        *format = rest;
        return Ok(Some((arguments.next(false)? as i32).clamp(-MAX_FIELD, MAX_FIELD)));
    }
    let digits = take(format, |byte| byte.is_ascii_digit()).iter().map(|digit| i32::from(digit - b'0'));
    Ok(digits.reduce(|number, digit| (10 * number + digit).min(MAX_FIELD)))
}

#[allow(unsafe_code, reason = "the C library's snprintf")]
fn c_format(specification: String, argument: &Argument) -> Vec<u8> {
    let specification = CString::new(specification).unwrap_or_default();
    let print = |buffer: &mut [u8]| {
        let to = buffer.as_mut_ptr().cast();
        let room = buffer.len();
        let format = specification.as_ptr();
        // SAFETY: we built the specification, which has one conversion, of the argument's type; `room` bounds the write.
        let length = unsafe {
            match argument {
                Argument::Int(value) => libc::snprintf(to, room, format, *value),
                Argument::Long(value) => libc::snprintf(to, room, format, *value),
                Argument::Double(value) => libc::snprintf(to, room, format, *value),
                Argument::Text(text) => libc::snprintf(to, room, format, text.as_ptr()),
            }
        };
        usize::try_from(length).unwrap_or(0)
    };
    let mut text = vec![0; print(&mut []) + 1];
    print(&mut text);
    text.pop();
    text
}
