//! Labels. Until its function is complete, a branch holds an index into the table of where they stand.

use ptx::Statement;

use super::emitter::Emitter;
use crate::refusal::{Lowered, malformed};
use crate::{Op, Pc};

impl Emitter<'_> {
    pub(super) fn declare_labels(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Label(name) => {
                    let label = self.new_label();
                    self.scope().labels.insert(name.clone(), label);
                }
                Statement::BranchTargets { name, labels } => {
                    self.scope().branch_targets.insert(name.clone(), labels.clone());
                }
                _ => {}
            }
        }
    }

    pub(super) fn new_label(&mut self) -> Pc {
        self.body.labels.push(Pc::default());
        Pc(self.body.labels.len() as u32 - 1)
    }

    pub(super) fn place_label(&mut self, label: Pc) {
        self.body.labels[label.index()] = self.next_pc();
    }

    pub(super) fn resolve_labels(&mut self, start: Pc) {
        for instruction in &mut self.code[start.index()..] {
            let labels = match &mut instruction.op {
                Op::Branch(target) => std::slice::from_mut(target),
                Op::BranchIndexed { targets, .. } => targets,
                _ => continue,
            };
            for label in labels {
                *label = self.body.labels[label.index()];
            }
        }
    }

    pub(super) fn label(&self, name: &str) -> Lowered<Pc> {
        let label = self.body.scopes.iter().rev().find_map(|scope| scope.labels.get(name));
        label.map_or_else(|| malformed(format!("there is no label `{name}`")), |label| Ok(*label))
    }
}
