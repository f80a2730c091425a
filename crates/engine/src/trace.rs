//! Puts every step into words: who runs what, and who waits where.

use ir::Pc;
use machine::{Group, Traced};
use report::Event;
use rustc_hash::FxHashMap;

use checks::LaunchContext;
use checks::Sink;

/// Sends a line of text for each step.
pub(crate) struct Tracer<'a> {
    context: LaunchContext<'a>,
    sink: Sink,
    texts: FxHashMap<Pc, String>,
}

impl<'a> Tracer<'a> {
    pub fn new(context: LaunchContext<'a>, sink: Sink) -> Tracer<'a> {
        Tracer { context, sink, texts: FxHashMap::default() }
    }

    pub fn step(&mut self, Traced { warp, group, suspended, joins, .. }: &Traced) {
        let pc = group.position.pc;
        let kernel = self.context.kernel();
        if kernel.continues_statement(pc) {
            return;
        }
        let text = self.texts.entry(pc).or_insert_with(|| {
            let site = self.context.site(group.position, "");
            format!(
                "{}:{}  {}",
                site.frame.file.rsplit('/').next().unwrap_or_default(),
                site.frame.line,
                site.instruction
            )
        });
        let entries = |title: &str, groups: &[Group]| {
            let entries: String = groups
                .iter()
                .map(|group| format!(" {:08x}@{}", group.lanes, kernel.label(group.position.pc)))
                .collect();
            if groups.is_empty() { entries } else { format!("  | {title}:{entries}") }
        };
        let waiting = entries("waiting", suspended);
        let rejoining = entries("rejoin", joins);
        let line = format!(
            "b{} w{} {:08x} @{:<4} {text}{waiting}{rejoining}",
            warp.block.index,
            warp.index,
            group.lanes,
            kernel.label(pc)
        );
        (self.sink)(Event::Step(line));
    }
}
