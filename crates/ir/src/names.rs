//! Names as their authors wrote them.

/// A C++ name without its parameters and return type. Other names stay as they are.
pub fn demangle(name: &str) -> String {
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

/// With `-rdc`, a static name follows `__nv_static_`, a length, and that many bytes that stand for its file.
fn without_file_prefix(name: &str) -> Option<&str> {
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}
