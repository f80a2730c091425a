//! Puts every step into words: who runs what, and who waits where.

use ir::Pc;
use machine::{Group, Traced};
use report::Event;
use rustc_hash::FxHashMap;

use crate::describe::Scene;
use crate::findings::Sink;

pub(crate) struct Tracer<'a> {
    scene: Scene<'a>,
    sink: Sink,
    texts: FxHashMap<Pc, String>,
}

impl<'a> Tracer<'a> {
    pub fn new(scene: Scene<'a>, sink: Sink) -> Tracer<'a> {
        Tracer { scene, sink, texts: FxHashMap::default() }
    }

    pub fn step(&mut self, Traced { warp, group, suspended, joins, .. }: &Traced) {
        let (pc, kernel) = (group.position.pc, self.scene.kernel());
        if kernel.continues_statement(pc) {
            return;
        }
        let text = self.texts.entry(pc).or_insert_with(|| {
            let site = self.scene.site(group.position, "");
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
        let (waiting, rejoining) = (entries("waiting", suspended), entries("rejoin", joins));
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
