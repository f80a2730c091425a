//! Which of a kernel's synchronising lines some thread has come to.

use ir::{Kernel, Op, Pc};
use machine::{Executable, KernelId};
use report::{Coverage, Frame, Line};
use rustc_hash::FxHashMap;

/// For each kernel, the instructions that have not been reached, with their lines. First those that
/// synchronise, then those that touch memory or the active mask.
#[derive(Default)]
pub(crate) struct Reach(FxHashMap<KernelId, [Vec<(Pc, Line)>; 2]>);

impl Reach {
    pub fn forget(&mut self, kernel: KernelId) {
        self.0.remove(&kernel);
    }

    /// What a launch adds, if anything.
    pub fn add(&mut self, executable: &Executable, reached: &[bool]) -> Option<Coverage> {
        let kernel = &executable.kernel;
        let mut news = Coverage::default();
        let unreached = self.0.entry(executable.id).or_insert_with(|| {
            let all = synchronising(kernel);
            news.synchronising.extend(all.iter().map(|(_, line)| line.clone()));
            let accesses = (0..kernel.code.len() as u32).map(Pc).filter(|&pc| kernel[pc].op.depends_on_order());
            [all, accesses.filter_map(|pc| Some((pc, users_line(kernel, pc)?))).collect()]
        });
        for (lines, unreached) in [&mut news.reached, &mut news.accessed].into_iter().zip(unreached) {
            lines.extend(unreached.extract_if(.., |(pc, _)| reached[pc.index()]).map(|(_, line)| line));
        }
        (news != Coverage::default()).then_some(news)
    }
}

fn users_line(kernel: &Kernel, pc: Pc) -> Option<Line> {
    let frames = kernel.frames(pc).into_iter();
    let mut frames = frames.map(|frame| Frame { file: frame.file.into(), line: frame.line, ..Frame::default() });
    frames.find(Frame::is_users).map(|frame| Line { file: frame.file, line: frame.line })
}

/// Unoptimised code calls the toolkit's functions to synchronise, so such calls count too.
fn synchronising(kernel: &Kernel) -> Vec<(Pc, Line)> {
    let mut hidden_in = vec![false; kernel.functions.len()];
    loop {
        let mut found = Vec::new();
        let known = hidden_in.clone();
        for (index, function) in kernel.functions.iter().enumerate() {
            for pc in (function.code.start.0..function.code.end.0).map(Pc) {
                match kernel[pc].op {
                    Op::Barrier(_)
                    | Op::Collective(_)
                    | Op::Fence(_)
                    | Op::Atomic(_)
                    | Op::Copies(_)
                    | Op::Handshake(_) => {}
                    Op::Call(callee) if known[callee] => {}
                    _ => continue,
                }
                match users_line(kernel, pc) {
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
