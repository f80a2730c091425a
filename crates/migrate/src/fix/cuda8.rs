//! Macros that let a patched file compile with toolkits older than CUDA 9, whose GPUs run warps in lockstep.

const STAND_INS: [(&str, &str); 8] = [
    ("__syncwarp", "(...) ((void)0)"),
    ("__ballot_sync", "(mask, predicate) __ballot(predicate)"),
    ("__any_sync", "(mask, predicate) __any(predicate)"),
    ("__all_sync", "(mask, predicate) __all(predicate)"),
    ("__shfl_sync", "(mask, ...) __shfl(__VA_ARGS__)"),
    ("__shfl_up_sync", "(mask, ...) __shfl_up(__VA_ARGS__)"),
    ("__shfl_down_sync", "(mask, ...) __shfl_down(__VA_ARGS__)"),
    ("__shfl_xor_sync", "(mask, ...) __shfl_xor(__VA_ARGS__)"),
];

/// The lines that define what the `new` text of a file uses and its `old` text does not.
/// Several files may repeat them, since a macro can be defined again in the same words.
pub fn guard(old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] = [old, new].map(String::from_utf8_lossy);
    let is_new = |name: &str| {
        new.matches(name).count() > old.matches(name).count() && !old.contains(&format!("#define {name}("))
    };
    let definitions =
        STAND_INS.iter().filter(|(name, _)| is_new(name)).map(|(name, rest)| format!("#define {name}{rest}"));
    let mut lines: Vec<String> = definitions.collect();
    if !lines.is_empty() {
        lines.insert(0, "#if defined(__CUDACC__) && __CUDACC_VER_MAJOR__ < 9".into());
        lines.push("#endif".into());
    }
    lines
}
