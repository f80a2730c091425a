//! What shows in the instructions alone: no mask, and `__activemask()` for one.

use ir::{Collective, CollectiveKind, Kernel, Op, Operation, Pc, Reg, VoteMode};
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidate::{Candidate, Doubt, Position, Rule};

pub fn candidates(kernel: &Kernel) -> Vec<Candidate> {
    let pcs = || (0..kernel.code.len() as u32).map(Pc);
    let candidate = |rule, at: [Pc; 2], doubt| Candidate::new(rule, at.map(|pc| Position { pc, context: 0 }), doubt);
    let maskless =
        pcs().filter(|&pc| matches!(kernel[pc].op, Op::Collective(Collective { members: None, matrix: None, .. })));
    let mut found: Vec<_> = maskless.map(|pc| candidate(Rule::Maskless, [pc; 2], None)).collect();

    let mut readers = None;
    for pc in pcs().filter(|&pc| matches!(kernel[pc].op, Op::ActiveMask(_))) {
        let readers = readers.get_or_insert_with(|| Readers::of(kernel));
        let membership = readers.membership(pc);
        found.extend(membership.map(|(user, doubt)| candidate(Rule::ActiveMask, [pc, user], doubt)));
    }
    found
}

struct Readers<'a> {
    kernel: &'a Kernel,
    of_register: FxHashMap<Reg, Vec<Pc>>,
}

impl Readers<'_> {
    fn of(kernel: &Kernel) -> Readers<'_> {
        let mut of_register: FxHashMap<Reg, Vec<Pc>> = FxHashMap::default();
        for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
            instruction.op.inputs().into_iter().for_each(|reg| of_register.entry(reg).or_default().push(pc));
        }
        Readers { kernel, of_register }
    }

    /// Every instruction that reads what `source` writes, or what those that `pass` it on write, with the register.
    fn following(&self, source: Pc, pass: impl Fn(&Op) -> bool) -> Vec<(Pc, Reg)> {
        let mut found = Vec::new();
        let mut seen = FxHashSet::default();
        let mut waiting = self.kernel[source].op.outputs().to_vec();
        while let Some(reg) = waiting.pop() {
            for &pc in self.of_register.get(&reg).filter(|_| seen.insert(reg)).into_iter().flatten() {
                found.push((pc, reg));
                if pass(&self.kernel[pc].op) {
                    waiting.extend(self.kernel[pc].op.outputs());
                }
            }
        }
        found
    }

    /// Code that is right for any grouping of lanes looks at the mask, to elect a leader or to rank the lanes. Code that
    /// only hands it to a collective takes it for the lanes that entered the branch.
    fn membership(&self, mask: Pc) -> Option<(Pc, Option<Doubt>)> {
        let is_move = |op: &Op| matches!(op, Op::Compute(compute) if compute.operation == Operation::Move);
        let mut verdicts = Vec::new();
        for (pc, reg) in self.following(mask, is_move) {
            match &self.kernel[pc].op {
                Op::Collective(collective) if collective.members == Some(reg) => {
                    verdicts.push((self.doubt_about(pc, collective.kind)?, pc));
                }
                op if is_move(op) => {}
                _ => return None,
            }
        }
        verdicts.into_iter().min().map(|(doubt, pc)| (pc, doubt))
    }

    /// `None` if the collective makes a group of its own from the lanes that happen to be there.
    fn doubt_about(&self, collective: Pc, kind: CollectiveKind) -> Option<Option<Doubt>> {
        let users = self.following(collective, |op| matches!(op, Op::Compute(_)));
        let makes_a_group = users.iter().any(|&(pc, reg)| match &self.kernel[pc].op {
            Op::Collective(collective) => collective.members == Some(reg),
            Op::Compute(compute) => matches!(
                compute.operation,
                Operation::LeadingZeros | Operation::ReverseBits | Operation::NthSetBit | Operation::And
            ),
            _ => false,
        });
        let is_kept = users.iter().any(|&(pc, reg)| match &self.kernel[pc].op {
            Op::Store(store) => store.registers.contains(&reg),
            op => matches!(op, Op::Atomic(_)),
        });
        match kind {
            CollectiveKind::Vote(VoteMode::Ballot) | CollectiveKind::MatchAny(_) if makes_a_group => None,
            CollectiveKind::Vote(VoteMode::Ballot) | CollectiveKind::Shuffle(_) | CollectiveKind::Reduce(..)
                if is_kept =>
            {
                Some(None)
            }
            _ => Some(Some(Doubt::Intent)),
        }
    }
}
