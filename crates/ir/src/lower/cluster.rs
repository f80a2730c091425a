//! Lowers what concerns a cluster: a block's place in it, addresses in other blocks, and its barrier.

use super::emitter::Emitter;
use super::operands;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal};
use crate::{
    Comparison, Compute, Handshake, InitialValue, Op, Operation, PEER_SHIFT, Reg, Special, Type, Value, WITHIN_BLOCK,
};

/// `barrier.cluster`.
pub(super) fn barrier(code: &mut Emitter, modifiers: &mut Modifiers) -> Lowered {
    let release = !modifiers.take("relaxed");
    let arrives = modifiers.take("arrive");
    if !arrives && !modifiers.take("wait") {
        return Err(Refusal::Unsupported);
    }
    modifiers.ignore(|name| matches!(name, "release" | "acquire" | "aligned"));
    modifiers.finish()?;
    if arrives {
        code.emit(Op::Handshake(Handshake::ClusterArrive { release }));
    } else {
        code.repeat_until_done(|done| Handshake::ClusterWait { done });
    }
    Ok(())
}

/// `mapa`.
pub(super) fn map_address(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    modifiers.take("shared::cluster");
    let ty = modifiers.ty()?;
    let [result, address, rank] = operands(instruction)?;
    let address = code.input(address, ty)?;
    let rank = code.input(rank, Type::U32)?;
    let mapped = code.in_peer(Value::word(address.reg), rank);
    let result = code.output(result, ty)?;
    code.copy(result.reg, mapped.reg);
    if result.wide {
        code.copy(result.reg.high(), address.reg.high());
    }
    Ok(())
}

/// `getctarank`.
pub(super) fn rank_of(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    modifiers.take("shared::cluster");
    let [result, address] = operands(instruction)?;
    let address = code.input(address, modifiers.ty()?)?;
    let rank = code.owner_of(Value::word(address.reg));
    let result = code.output(result, Type::U32)?;
    code.copy(result.reg, rank.reg);
    Ok(())
}

impl Emitter<'_> {
    pub(super) fn repeat_until_done(&mut self, test: impl FnOnce(Reg) -> Handshake) {
        let top = self.new_label();
        let done = self.temporary(Type::Pred);
        self.place_label(top);
        self.emit(Op::Handshake(test(done.reg)));
        self.emit_if(done, false, Op::Branch(top));
    }

    /// The same shared address in the block with this rank. A rank that no cluster has gives a bad address.
    pub(super) fn in_peer(&mut self, address: Value, rank: Value) -> Value {
        self.reaches_peers = true;
        let within = self.with_constant(Operation::And, address, WITHIN_BLOCK);
        let rank = self.with_constant(Operation::Min, rank, (u32::MAX >> PEER_SHIFT) - 1);
        let tag = self.with_constant(Operation::Add, rank, 1);
        let high = self.with_constant(Operation::ShiftLeft, tag, PEER_SHIFT);
        self.computed(Operation::Or, Type::U32, &[within, high])
    }

    /// Whether a shared address is in the thread's own block.
    pub(super) fn is_in_own_block(&mut self, address: Value) -> Value {
        let ranks = [self.owner_of(address), self.own_rank()];
        self.computed(Operation::Compare(Comparison::EQUAL), Type::U32, &ranks)
    }

    fn owner_of(&mut self, address: Value) -> Value {
        let tag = self.with_constant(Operation::ShiftRight, address, PEER_SHIFT);
        let is_plain = self.with_constant(Operation::Compare(Comparison::EQUAL), tag, 0);
        let choices = [self.own_rank(), self.with_constant(Operation::Sub, tag, 1), is_plain];
        self.computed(Operation::Select, Type::U32, &choices)
    }

    /// Reads the special register called `name`, if it is one that follows from the shape of clusters.
    pub(super) fn cluster_register(&mut self, name: &str) -> Option<Value> {
        let (vector, component) = name.split_once('.').unwrap_or((name, ""));
        let axis = ["x", "y", "z"].iter().position(|axis| *axis == component);
        Some(match (vector, axis) {
            ("%cluster_nctaid", Some(axis)) => self.preset(Special::ClusterSize(axis)),
            ("%cluster_ctaid", Some(axis)) => self.by_cluster_size(Operation::Rem, Special::BlockIndex, axis),
            ("%clusterid", Some(axis)) => self.by_cluster_size(Operation::Div, Special::BlockIndex, axis),
            ("%nclusterid", Some(axis)) => self.by_cluster_size(Operation::Div, Special::GridSize, axis),
            ("%cluster_ctarank", None) => self.own_rank(),
            ("%cluster_nctarank", None) => {
                let [x, y, z] = [0, 1, 2].map(|axis| self.preset(Special::ClusterSize(axis)));
                let area = self.computed(Operation::Mul, Type::U32, &[x, y]);
                self.computed(Operation::Mul, Type::U32, &[area, z])
            }
            ("%is_explicit_cluster", None) => self.preset(Special::HasClusters),
            _ => return None,
        })
    }

    fn own_rank(&mut self) -> Value {
        let rank = self.by_cluster_size(Operation::Rem, Special::BlockIndex, 2);
        for axis in [1, 0] {
            let size = self.preset(Special::ClusterSize(axis));
            let index = self.by_cluster_size(Operation::Rem, Special::BlockIndex, axis);
            self.compute(Compute::new(Operation::MulAdd, Type::U32, rank, &[rank, size, index]));
        }
        rank
    }

    fn by_cluster_size(&mut self, operation: Operation, special: fn(usize) -> Special, axis: usize) -> Value {
        let inputs = [self.preset(special(axis)), self.preset(Special::ClusterSize(axis))];
        self.computed(operation, Type::U32, &inputs)
    }

    fn preset(&mut self, special: Special) -> Value {
        Value::word(self.initial_value(InitialValue::Special(special)))
    }
}
