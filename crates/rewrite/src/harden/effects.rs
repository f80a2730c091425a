//! What each instruction has to do with other lanes.

use ptx::{Module, StateSpace};

use super::addresses::{Addresses, Linear, Root};
use crate::code::{Code, Step, Value};
use crate::maskless::is_maskless;

/// Lanes wait for each other through these, or must be together at them, in ways that are not followed here.
const FOREIGN: [&str; 5] = ["mbarrier", "wgmma", "setmaxnreg", "tcgen05", "clusterlaunchcontrol"];

/// What one instruction has to do with other lanes.
#[derive(Clone, Debug)]
pub enum Effect<'a> {
    None,
    Access(Access<'a>),
    /// `activemask`, or a shuffle or vote without a mask.
    SeesCompany,
    Wait(Wait),
    Call,
    Foreign,
}

/// An instruction at which a lane waits for others that the program has named.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The operand with their mask; `None` for the whole warp.
    pub members: Option<usize>,
    /// It orders the accesses of the whole warp.
    pub orders_all: bool,
}

/// An access to memory that other lanes can reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access<'a> {
    pub kind: Kind<'a>,
    /// Volatile or atomic.
    pub is_strong: bool,
    /// `None` for a generic address that may be in either.
    pub space: Option<Space>,
    pub root: Root<'a>,
    /// With the number of bytes.
    pub address: Option<(Linear<'a>, u32)>,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind<'a> {
    Read,
    Write,
    /// An atomic whose result is dropped, by its modifiers. The order of two alike does not show.
    Tally(&'a [ptx::Name]),
    /// It reads and writes.
    Update,
}

/// The memories that lanes share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Shared,
}

impl<'a> Access<'a> {
    pub const ANYTHING: Access<'static> =
        Access { kind: Kind::Update, is_strong: false, space: None, root: Root::Unknown, address: None };

    /// Whether the order of the two may matter, when different lanes of a warp make them.
    pub fn conflicts_with(&self, other: &Access<'a>) -> bool {
        let commute = self.kind == other.kind && matches!(self.kind, Kind::Read | Kind::Tally(_));
        let are_private = || match (&self.address, &other.address) {
            (Some((own, bytes)), Some((theirs, their_bytes))) => own.is_apart_from(*bytes, theirs, *their_bytes),
            _ => false,
        };
        !commute && self.may_overlap(other) && !are_private()
    }

    pub fn may_overlap(&self, other: &Access<'a>) -> bool {
        match (self.root, other.root) {
            (Root::Variable(own), Root::Variable(theirs)) if own != theirs => false,
            _ => self.space.zip(other.space).is_none_or(|(own, theirs)| own == theirs),
        }
    }

    /// What of it still holds in a caller.
    pub fn seen_from_outside(&self) -> Access<'a> {
        let root = if let Root::Variable(_) = self.root { self.root } else { Root::Unknown };
        Access { root, address: None, ..*self }
    }
}

/// One for each step.
pub fn effects<'a>(module: &Module, code: &Code<'a>, addresses: &Addresses<'a>) -> Vec<Effect<'a>> {
    let mut is_read = vec![false; code.definitions.len()];
    code.steps.iter().flat_map(|step| &step.reads).for_each(|&register| is_read[register] = true);
    let effect = |step: &Step<'a>| {
        let is_used = step.writes.iter().any(|&register| is_read[register]);
        let access = |kind| access(module, code, addresses, step, kind).map_or(Effect::None, Effect::Access);
        match step.opcode() {
            "call" => Effect::Call,
            "activemask" => Effect::SeesCompany,
            _ if is_maskless(step) => Effect::SeesCompany,
            opcode if FOREIGN.contains(&opcode) => Effect::Foreign,
            "bar" | "barrier" | "shfl" | "vote" | "match" | "redux" | "elect" => Effect::Wait(wait(code, step)),
            // A matrix product makes the warp meet, but orders no memory.
            _ if step.has("aligned") && step.address.is_none() => {
                Effect::Wait(Wait { members: None, orders_all: false })
            }
            "ld" if step.has("nc") => Effect::None,
            "ld" | "ldu" | "ldmatrix" | "suld" => access(Kind::Read),
            "st" | "stmatrix" | "sust" => access(Kind::Write),
            "atom" | "red" if !is_used && !step.has("cas") && !step.has("exch") => {
                access(Kind::Tally(&step.instruction.modifiers))
            }
            "wmma" if step.has("load") => access(Kind::Read),
            // A copy lands, at the latest, when it is waited for.
            "cp" | "sured" => Effect::Access(Access::ANYTHING),
            "prefetch" | "prefetchu" | "tex" | "tld4" | "txq" | "suq" => Effect::None,
            _ if step.address.is_some() => access(Kind::Update),
            _ => Effect::None,
        }
    };
    code.steps.iter().map(effect).collect()
}

fn wait(code: &Code, step: &Step) -> Wait {
    let is_barrier = matches!(step.opcode(), "bar" | "barrier");
    let mask = step.values.len().checked_sub(1).filter(|_| !is_barrier || step.has("warp"));
    let members = mask.filter(|&mask| code.constant(step.value(mask)).is_none_or(|lanes| lanes as u32 != u32::MAX));
    let orders = is_barrier && !step.has("arrive") && !step.has("cluster") && step.guard.is_none();
    Wait { members, orders_all: orders && members.is_none() }
}

/// `None` if no other lane can see it.
fn access<'a>(
    module: &Module,
    code: &Code<'a>,
    addresses: &Addresses<'a>,
    step: &Step<'a>,
    kind: Kind<'a>,
) -> Option<Access<'a>> {
    let (base, offset) = step.address.unwrap_or((Value::Other, 0));
    let root = addresses.root(base);
    if root == Root::Local || ["local", "param", "const"].iter().any(|space| step.has(space)) {
        return None;
    }
    let (root, declared) = match root {
        Root::Variable(name) => variable(module, code, name),
        root => (root, None),
    };
    let named = [("global", Space::Global), ("shared", Space::Shared)].into_iter().find(|(name, _)| step.has(name));
    let is_plain = matches!(step.opcode(), "ld" | "st" | "atom" | "red") && !step.has("async");
    let start = addresses.linear(base).filter(|_| is_plain).map(|base| base.plus(1, &Linear::number(offset)));
    let is_marked = ["volatile", "relaxed", "acquire", "release", "mmio", "cg", "cv"].iter().any(|it| step.has(it));
    Some(Access {
        kind,
        is_strong: is_marked || matches!(step.opcode(), "atom" | "red"),
        space: named.map(|(_, space)| space).or(declared),
        root,
        address: start.zip(bytes(step)),
    })
}

/// All the shared arrays that have no size start at one address.
fn variable<'a>(module: &Module, code: &Code, name: &'a str) -> (Root<'a>, Option<Space>) {
    match code.variables.iter().copied().chain(&module.variables).find(|variable| variable.name == name) {
        Some(it) if it.space == StateSpace::Shared && it.linkage == ptx::Linkage::Extern => {
            (Root::Variable(""), Some(Space::Shared))
        }
        Some(it) if it.space == StateSpace::Shared => (Root::Variable(name), Some(Space::Shared)),
        Some(it) if it.space == StateSpace::Global => (Root::Variable(name), Some(Space::Global)),
        _ => (Root::Unknown, None),
    }
}

fn bytes(step: &Step) -> Option<u32> {
    let vector = [("v2", 2), ("v4", 4), ("v8", 8)].into_iter().find(|(name, _)| step.has(name)).map(|it| it.1);
    let element = step.instruction.modifiers.iter().find_map(|modifier| type_bytes(modifier))?;
    Some(element * vector.unwrap_or(1))
}

/// The size of a type such as `u32` or `bf16x2`.
pub fn type_bytes(name: &str) -> Option<u32> {
    let bits = name.strip_prefix("bf").or(name.strip_prefix(['b', 'u', 's', 'f']))?;
    let (bits, count) = bits.strip_suffix("x2").map_or((bits, 1), |bits| (bits, 2));
    Some(u32::from(bits.parse::<u8>().ok()?) / 8 * count)
}
