//! What the parser refuses, so that no input can exhaust the stack or memory. All lie far beyond what compilers write.

/// Bytes in one module. It keeps lines, columns and indices within 32 bits.
pub const TEXT_BYTES: usize = 1 << 30;

/// Levels of blocks, brackets and operators inside one another.
pub const NESTING: u32 = 128;

/// Registers in one `%r<N>`.
pub const REGISTER_RANGE: u32 = 1 << 24;

/// Dimensions of one array.
pub const DIMENSIONS: usize = 32;

/// Elements in one array, so that its size in bytes is far from overflowing.
pub const ARRAY_ELEMENTS: u64 = 1 << 40;

/// Bytes that the tree may spend on what the text only implies: the padding of initialisers, ranges of labels, and
/// the function's name in each location.
pub fn expansion_bytes(text_bytes: usize) -> u64 {
    (16 << 20) + 64 * text_bytes as u64
}
