//! Whether a load of the host's polls a flag. A run cannot tell, since the flag is mostly set before the first try.
//!
//! It does if it is in a short loop that stores nothing, calls nothing and keeps its address.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::instruction::decode;

const MAX_LOOP_INSTRUCTIONS: u32 = 14;

/// General registers, a bit for each.
type Registers = u16;

pub fn is_polling(load: &Instruction) -> bool {
    let is_load = load.op0_kind() != OpKind::Memory || only_tests(load);
    // A load that overwrites its own address needs that worked out again.
    is_load && comes_back(load, load.next_ip(), MAX_LOOP_INSTRUCTIONS, 0, written(load) & address(load))
}

/// `fresh` are the registers that this turn has set, and `carried` those whose value owes something to the turn before.
fn comes_back(load: &Instruction, at: u64, budget: u32, mut fresh: Registers, mut carried: Registers) -> bool {
    if at == load.ip() || budget == 0 {
        return at == load.ip() && carried & address(load) == 0;
    }
    let next = decode(at as usize);
    let go_on = |at, fresh, carried| comes_back(load, at, budget - 1, fresh, carried);
    match next.flow_control() {
        FlowControl::ConditionalBranch => {
            return go_on(next.near_branch_target(), fresh, carried) || go_on(next.next_ip(), fresh, carried);
        }
        FlowControl::UnconditionalBranch => return go_on(next.near_branch_target(), fresh, carried),
        FlowControl::Next => {}
        _ => return false,
    }
    use Mnemonic::*;
    if matches!(next.mnemonic(), Nop | Pause) || only_tests(&next) {
        return go_on(next.next_ip(), fresh, carried);
    } else if next.op0_kind() != OpKind::Register || next.is_stack_instruction() {
        return false;
    }
    let target = written(&next);
    let sources = address(&next) | bit(next.op1_register());
    let replaces = matches!(next.mnemonic(), Mov | Movzx | Movsx | Movsxd | Lea) && sources & target == 0;
    let is_carried = sources & carried != 0 || !replaces && target & fresh == 0;
    carried = if is_carried { carried | target } else { carried & !target };
    fresh = if is_carried { fresh & !target } else { fresh | target };
    go_on(next.next_ip(), fresh, carried)
}

fn only_tests(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
}

fn written(instruction: &Instruction) -> Registers {
    if only_tests(instruction) { 0 } else { bit(instruction.op0_register()) }
}

fn address(instruction: &Instruction) -> Registers {
    bit(instruction.memory_base()) | bit(instruction.memory_index())
}

fn bit(register: Register) -> Registers {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}
