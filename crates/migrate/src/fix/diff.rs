//! A unified diff, byte for byte, as `git apply` and `patch -p1` take it.

use std::ops::Range;
use std::path::Path;

use similar::{Algorithm, DiffTag};

const CONTEXT: usize = 3;

pub fn unified(path: &Path, old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n')));
    let name = path.as_os_str().as_encoded_bytes();
    // A tab ends a name that has spaces.
    let end: &[u8] = if name.contains(&b' ') { b"\t\n" } else { b"\n" };
    let mut diff = [b"--- a/", name, end, b"+++ b/", name, end].concat();
    for hunk in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT) {
        let span = |ranges: Vec<Range<usize>>| {
            let count: usize = ranges.iter().map(Range::len).sum();
            format!("{},{count}", ranges.first().map_or(0, |first| first.start) + usize::from(count > 0))
        };
        let (from, to) = hunk.iter().map(|op| (op.old_range(), op.new_range())).unzip();
        diff.extend(format!("@@ -{} +{} @@\n", span(from), span(to)).bytes());
        for (tag, from, to) in hunk.iter().map(|op| op.as_tag_tuple()) {
            let sides = if tag == DiffTag::Equal {
                [(b' ', &old[from]), (b' ', &[])]
            } else {
                [(b'-', &old[from]), (b'+', &new[to])]
            };
            for (sign, line) in sides.into_iter().flat_map(|(sign, lines)| lines.iter().map(move |line| (sign, line))) {
                diff.push(sign);
                diff.extend(*line);
                if !line.ends_with(b"\n") {
                    diff.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    diff
}
