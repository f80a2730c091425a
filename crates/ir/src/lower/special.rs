//! Special registers.

use super::emitter::Emitter;
use crate::refusal::{Lowered, Refusal};
use crate::{InitialValue, Op, Special, Type, Value};

/// Special registers that exist and are not modelled, by the start of their names.
const UNMODELLED: [&str; 6] =
    ["%pm", "%envreg", "%total_smem_size", "%aggr_smem_size", "%current_graph_exec", "%reserved_smem"];

impl Emitter<'_> {
    /// Reads the special register called `name`, if that is one.
    pub(super) fn special(&mut self, name: &str) -> Lowered<Option<Value>> {
        let lane_mask = |below, own, above| InitialValue::Special(Special::LaneMask { below, own, above });
        let initial_value = match name {
            "%clock" | "%clock64" | "%clock_hi" | "%globaltimer" | "%globaltimer_lo" | "%globaltimer_hi" => {
                let time = self.temporary(Type::U64);
                self.emit(Op::Clock(time));
                return Ok(Some(if name.ends_with("_hi") { Value::word(time.reg.high()) } else { time }));
            }
            "%laneid" => InitialValue::Special(Special::Lane),
            "%warpid" => InitialValue::Special(Special::Warp),
            "%nwarpid" => InitialValue::Word(64),
            "%smid" => InitialValue::Word(0),
            "%gridid" => InitialValue::Special(Special::GridId),
            "%nsmid" => InitialValue::Special(Special::Multiprocessors),
            "%lanemask_eq" => lane_mask(false, true, false),
            "%lanemask_lt" => lane_mask(true, false, false),
            "%lanemask_le" => lane_mask(true, true, false),
            "%lanemask_gt" => lane_mask(false, false, true),
            "%lanemask_ge" => lane_mask(false, true, true),
            "%dynamic_smem_size" => InitialValue::Special(Special::DynamicSharedBytes),
            "%envreg1" => InitialValue::Special(Special::GridWorkspace { high: true }),
            "%envreg2" => InitialValue::Special(Special::GridWorkspace { high: false }),
            "%reserved_smem_offset_1" => InitialValue::Word(self.shared.reserved()),
            _ => match dimension(name) {
                Some(special) => InitialValue::Special(special),
                None if UNMODELLED.iter().any(|start| name.starts_with(start)) => return Err(Refusal::Unsupported),
                None => return Ok(self.cluster_register(name)),
            },
        };
        Ok(Some(Value::word(self.initial_value(initial_value))))
    }
}

fn dimension(name: &str) -> Option<Special> {
    let (vector, component) = name.split_once('.')?;
    let axis = ["x", "y", "z"].iter().position(|axis| *axis == component)?;
    match vector {
        "%tid" => Some(Special::ThreadIndex(axis)),
        "%ntid" => Some(Special::BlockSize(axis)),
        "%ctaid" => Some(Special::BlockIndex(axis)),
        "%nctaid" => Some(Special::GridSize(axis)),
        _ => None,
    }
}
