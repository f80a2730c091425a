//! Hands each access to shared or global memory on to the search for races.

use std::hash::BuildHasher;
use std::rc::Rc;

use ir::{LoadStore, Op, Space, Strength};
use machine::{Mask, lanes};
use report::AccessKind;
use rustc_hash::FxBuildHasher;

use super::memory::Target;
use super::registers::Lanes;
use super::{Probe, mask_where};
use crate::scan::candidate::{Doubt, Position, access_kind};
use crate::scan::conflict::{Access, Footprint, Stored, Update};
use crate::scan::provenance::Provenance;
use crate::scan::slice::Node;

/// How many loads may lie between an update's own and its store.
const MAX_LOADS: usize = 32;
/// How many accesses between two barriers are held against those of other warps.
const MAX_PUBLISHED: usize = 256;

impl Probe<'_, '_> {
    pub(super) fn log(
        &mut self,
        at: Position,
        target: &Target,
        mut active: Mask,
        control: Provenance,
        bytes: u32,
        loaded: Vec<Node>,
    ) {
        let op = &self.kernel[at.pc].op;
        let Some(order) = op.order() else { return };
        let invented = Provenance::LOADED | Provenance::ARGUMENTS | Provenance::SPLITS_BLOCK;
        let store = if let Op::Store(store) = op { Some(store) } else { None };
        let is_shared = target.space == Space::Shared;
        if is_shared {
            let inside = self.inside_shared_variables(&target.addresses);
            let is_telling = store.is_some() && !(control | target.provenance).has(invented);
            self.trace.overflows |= is_telling && active & !inside != 0;
            active &= inside;
        }
        if store.is_some() && !target.provenance.has(Provenance::LOADED) && self.sample.has_rows() {
            let width = self.sample.shape[0] as usize;
            let row = |y| lanes(active).filter(|lane| lane / width == y).map(|lane| target.addresses[lane]).collect();
            self.trace.stores.entry(at.pc).or_insert_with(|| (0..32usize.div_ceil(width)).map(row).collect());
        }
        // A flag is how lanes wait for one another, not what they race on.
        if order.reads_flag || order.acquire {
            return self.may_have_waited(active);
        }
        if active == 0 {
            return;
        }
        let access = Rc::new(Access {
            at,
            warp: self.warp,
            kind: access_kind(op),
            footprint: Footprint::new(active, target.addresses, bytes.into()),
            address_provenance: target.provenance,
            is_atomic: matches!(order.strength, Strength::Atomic(_)),
            is_shared,
            is_channel: is_shared || order.is_strong(),
            is_repeat: self.visit(at),
            loaded,
            stored: store.map(|store| self.stored(store, target, active)),
            doubt: (control.has(Provenance::LOADED).then_some(Doubt::Loaded))
                .or((self.unsure & active != 0).then_some(Doubt::Order)),
        });
        if access.kind == AccessKind::Read {
            self.loads.truncate(MAX_LOADS);
            self.loads.push_front(access.clone());
        }
        let is_copy = store.is_some() && order.asynchronous;
        if !is_copy {
            self.publish(access.clone());
        }
        self.accesses.add(access, is_copy);
    }

    /// Keeps an access for the search between warps.
    pub(super) fn publish(&mut self, access: Rc<Access>) {
        let barriers = self.trace.stops.len();
        self.trace.intervals.resize_with(barriers + 1, Vec::new);
        if !self.has_waited && self.trace.intervals[barriers].len() < MAX_PUBLISHED {
            self.trace.intervals[barriers].push(access);
        }
    }

    /// Returns whether the source that `at` came from has run before. Unrolled turns are different instructions.
    fn visit(&mut self, at: Position) -> bool {
        let kernel = self.kernel;
        let source = *self.analysis.sources.entry(at.pc).or_insert_with(|| {
            let frames = kernel.frames(at.pc).into_iter().map(|frame| (frame.file, frame.line, frame.column));
            FxBuildHasher.hash_one((Vec::from_iter(frames), access_kind(&kernel[at.pc].op)))
        });
        let place = (source, at.context);
        // One statement may load several times in a row.
        let follows_itself = std::mem::replace(&mut self.last_place, place) == place;
        !self.places.insert(place) && (!follows_itself || self.analysis.is_in_loop([at; 2]))
    }

    fn stored(&self, store: &LoadStore, target: &Target, active: Mask) -> Stored {
        let rows = || store.registers.iter().map(|&reg| self.row(reg));
        let digest = |lane: usize| rows().fold(0, |all: u32, words| all.rotate_left(11) ^ words[lane]);
        let provenance = self.provenance_of(store.registers.iter().copied());
        let sources = self.history(store.registers[0]).node.map_or(Vec::new(), |node| self.trace.slice.sources(node));
        let is_from_here = |load: &&Rc<Access>| {
            load.loaded.iter().any(|node| sources.contains(node))
                && lanes(active).all(|lane| load.footprint.addresses[lane] == target.addresses[lane])
        };
        let update = self.loads.iter().find(is_from_here).map(|load| {
            let is_alone = sources.iter().all(|node| load.loaded.contains(node)) && !provenance.has(Provenance::VOTED);
            if is_alone { Update::Count } else { Update::Combine }
        });
        Stored { digests: std::array::from_fn(digest), provenance, update }
    }

    fn inside_shared_variables(&self, addresses: &Lanes) -> Mask {
        /// The most dynamic shared memory that any GPU gives a block.
        const DYNAMIC_BYTES: u32 = 227 << 10;
        self.kernel.shared.iter().fold(0, |inside, variable| {
            let size = variable.size.unwrap_or(DYNAMIC_BYTES);
            inside | mask_where(|lane| (addresses[lane] as u32).wrapping_sub(variable.address) < size)
        })
    }
}
