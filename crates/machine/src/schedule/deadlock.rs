//! Proves from the state that blocks in loops will never end.
//!
//! While nothing changes memory, blocks cannot affect each other. If each then comes back to a state that it was
//! in before, it will do so for ever. Only the registers that can steer the code run in between are compared,
//! so a loop that counts its own turns is caught too. Copies are taken at doubling intervals (Brent's method).

use ir::{Kernel, Op, Pc, Reg};
use rustc_hash::FxHashSet;

use super::block::Block;
use crate::step::Grid;

#[derive(Default)]
pub(super) struct Watch {
    quiet_rounds: u64,
    /// An earlier state of each block that has not come back to it yet.
    earlier: Vec<Option<Block>>,
}

impl Watch {
    pub fn reset(&mut self) {
        self.quiet_rounds = 0;
        self.earlier.clear();
    }

    /// To be called after each of an unbroken run of rounds that changed no memory.
    pub fn proves_endless<O>(&mut self, grid: &mut Grid<O>, blocks: &[Block]) -> bool {
        self.quiet_rounds += 1;
        if !self.earlier.is_empty() {
            let steering = steering_registers(&grid.executable.kernel, &grid.visited);
            for (earlier, block) in self.earlier.iter_mut().zip(blocks) {
                earlier.take_if(|earlier| is_same(earlier, block, &steering));
            }
            if self.earlier.iter().all(Option::is_none) {
                return true;
            }
        }
        if self.quiet_rounds.is_power_of_two() && self.quiet_rounds > 1 {
            self.earlier = blocks.iter().cloned().map(Some).collect();
            grid.visited.fill(false);
        }
        false
    }
}

fn is_same(a: &Block, b: &Block, registers: &FxHashSet<Reg>) -> bool {
    a.barriers == b.barriers
        && a.warps.iter().zip(&b.warps).all(|(a, b)| {
            a.lanes == b.lanes
                && a.state.stack == b.state.stack
                && registers.iter().all(|reg| a.state.registers[*reg] == b.state.registers[*reg])
        })
}

/// The registers on which anything but other registers depends, in the code that starts at the `visited` instructions.
fn steering_registers(kernel: &Kernel, visited: &[bool]) -> FxHashSet<Reg> {
    let (mut steering, mut computations, mut has_run) = (FxHashSet::default(), Vec::new(), false);
    for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
        has_run |= visited[pc.index()];
        if has_run {
            steering.extend(instruction.guard.map(|guard| guard.predicate));
            match &instruction.op {
                op @ Op::Compute(_) => computations.push(op),
                op => steering.extend(op.inputs()),
            }
        }
        has_run &= instruction.successors(pc)[..] == [pc.next()];
    }
    loop {
        let known = steering.len();
        for op in computations.iter().rev() {
            if op.outputs().iter().any(|reg| steering.contains(reg)) {
                steering.extend(op.inputs());
            }
        }
        if steering.len() == known {
            return steering;
        }
    }
}
