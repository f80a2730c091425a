//! Which of a kernel's synchronising lines some thread has come to.

use std::sync::Arc;

use ir::{Kernel, Op, Pc};
use machine::Executable;
use report::{Coverage, Frame, Line};
use rustc_hash::FxHashMap;

/// By the address of the executable: its synchronising instructions that have not been reached, with their lines.
#[derive(Default)]
pub(crate) struct Reach(FxHashMap<usize, Vec<(Pc, Line)>>);

impl Reach {
    /// What a launch adds, if anything.
    pub fn add(&mut self, executable: &Arc<Executable>, reached: &[bool]) -> Option<Coverage> {
        let mut news = Coverage::default();
        let unreached = self.0.entry(Arc::as_ptr(executable) as usize).or_insert_with(|| {
            let all = synchronising(&executable.kernel);
            news.synchronising.extend(all.iter().map(|(_, line)| line.clone()));
            all
        });
        news.reached.extend(unreached.extract_if(.., |(pc, _)| reached[pc.index()]).map(|(_, line)| line));
        (news != Coverage::default()).then_some(news)
    }
}

/// Unoptimised code calls the toolkit's functions to synchronise, so such calls count too.
fn synchronising(kernel: &Kernel) -> Vec<(Pc, Line)> {
    let users_line = |pc: Pc| {
        let frames = kernel.frames(pc).into_iter();
        let mut frames = frames.map(|frame| Frame { file: frame.file.into(), line: frame.line, ..Frame::default() });
        frames.find(Frame::is_users).map(|frame| Line { file: frame.file, line: frame.line })
    };
    let mut hidden_in = vec![false; kernel.functions.len()];
    loop {
        let (mut found, known) = (Vec::new(), hidden_in.clone());
        for (index, function) in kernel.functions.iter().enumerate() {
            for pc in (function.code.start.0..function.code.end.0).map(Pc) {
                match kernel[pc].op {
                    Op::Barrier(_) | Op::Collective(_) | Op::Fence(_) | Op::Atomic(_) | Op::Copies(_) => {}
                    Op::Call(callee) if known[callee] => {}
                    _ => continue,
                }
                match users_line(pc) {
                    Some(line) => found.push((pc, line)),
                    None => hidden_in[index] = true,
                }
            }
        }
        if known == hidden_in {
            return found;
        }
    }
}
