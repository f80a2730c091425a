//! Names as their authors wrote them.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::Type;

/// What a C++ signature says of a parameter that is a number, or points to numbers. Of a vector, it is an element's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterType {
    Value(Type),
    Pointer(Type),
}

/// A C++ name without its parameters and return type. Other names stay as they are.
pub fn demangle(name: &str) -> String {
    thread_local! {
        /// A name in CuTe can have thousands of letters, and each site of each finding has a chain of them.
        static KNOWN: RefCell<FxHashMap<String, String>> = RefCell::default();
    }
    let look_up = |known: &RefCell<FxHashMap<String, String>>| {
        known.borrow_mut().entry(name.into()).or_insert_with(|| parse_name(name)).clone()
    };
    // A program's destructors may launch kernels once the thread's variables are gone.
    KNOWN.try_with(look_up).unwrap_or_else(|_| parse_name(name))
}

fn parse_name(name: &str) -> String {
    if let Some(function) = numba_function(name) {
        return function.into();
    }
    let name = without_file_prefix(name).unwrap_or(name);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    let plain = symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| name.into());
    // nvcc wraps what has internal linkage in a namespace named after the file.
    match plain.strip_prefix("_INTERNAL_").and_then(|rest| rest.split_once("::")) {
        Some((_, name)) => name.into(),
        None => plain,
    }
}

/// One for each parameter in a mangled name; none if it is no such name.
pub fn parameter_types(name: &str) -> Vec<Option<ParameterType>> {
    let name = without_file_prefix(name).unwrap_or(name);
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    let signature = symbol.and_then(|symbol| symbol.demangle(&Default::default()).ok()).unwrap_or_default();
    let mut types = Vec::new();
    let mut depth = 0;
    let mut end = signature.len().saturating_sub(1);
    for (at, byte) in signature.bytes().enumerate().rev() {
        depth += i32::from(b")>".contains(&byte)) - i32::from(b"(<".contains(&byte));
        if at < end && (depth == 0 || depth == 1 && byte == b',') {
            types.insert(0, signature.get(at + 1..end).and_then(parameter_type));
            end = at;
        }
        if depth == 0 {
            break;
        }
    }
    types
}

fn parameter_type(text: &str) -> Option<ParameterType> {
    let words = text.split([' ', '*']).filter(|word| !["", "const", "volatile", "restrict"].contains(word));
    let name = Vec::from_iter(words).join(" ");
    let ty = match name.trim_end_matches(['2', '3', '4']) {
        "signed char" | "char" => Type::S8,
        "unsigned char" | "uchar" | "bool" => Type::U8,
        "short" => Type::S16,
        "unsigned short" | "ushort" => Type::U16,
        "int" => Type::S32,
        "unsigned int" | "uint" => Type::U32,
        "long" | "long long" | "longlong" => Type::S64,
        "unsigned long" | "unsigned long long" | "ulonglong" => Type::U64,
        "__half" | "c10::Half" | "cutlass::half_t" => Type::F16,
        "__nv_bfloat16" | "c10::BFloat16" | "cutlass::bfloat16_t" => Type::Bf16,
        "float" => Type::F32,
        "double" => Type::F64,
        _ => return None,
    };
    match text.matches('*').count() {
        0 => Some(ParameterType::Value(ty)),
        // Bytes are how memory of any type is passed.
        1 if ty.bytes() > 1 => Some(ParameterType::Pointer(ty)),
        _ => None,
    }
}

/// Numba nests a function's name in those of its module and its owners, and then tags it with a version, as in `B2v1`.
fn numba_function(name: &str) -> Option<&str> {
    fn counted(text: &str) -> Option<(&str, &str)> {
        let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        rest.split_at_checked(length.parse().ok()?)
    }
    let parts = std::iter::successors(counted(name.strip_prefix("_ZN")?), |(_, rest)| counted(rest));
    let (function, rest) = parts.last()?;
    let (tag, _) = counted(rest.strip_prefix('B')?)?;
    tag.strip_prefix('v')?.parse::<u64>().ok().and(Some(function))
}

/// With `-rdc`, a static name follows `__nv_static_`, a length, and that many bytes that stand for its file.
fn without_file_prefix(name: &str) -> Option<&str> {
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}
