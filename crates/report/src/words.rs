//! Counts and the user's own text, as every renderer shows them.

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Replaces the characters that could move the cursor, change the terminal's state or reorder a line.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let acts = |c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c);
    text.replace("\r\n", "\n").replace(acts, "\u{fffd}")
}
