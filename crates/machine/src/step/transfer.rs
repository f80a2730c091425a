//! Loads and stores.

use ir::{Address, LoadStore, Op, Reg, Type};

use super::WarpContext;
use super::locate::Request;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::{Access, Group, MemoryObject, Observer, Registers, Row, View, first_lane};

/// A transfer of one word for each lane, frequent enough to be inlined into the step.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    address: Address,
    register: Reg,
}

impl Word {
    pub fn decode(transfer: &LoadStore) -> Option<Word> {
        let is_word = transfer.registers.len() == 1
            && transfer.bytes() == 4
            && !transfer.order.is_strong()
            && !transfer.order.may_be_guess;
        is_word.then(|| Word { address: transfer.address, register: transfer.registers[0] })
    }
}

impl<O: Observer> WarpContext<'_, '_, O> {
    #[inline(always)]
    pub(super) fn load_word(&mut self, simd: impl Simd, group: Group, word: &Word) -> Result<(), Stop> {
        let Some(access) = self.regular_access(simd, group, &word.address, false) else {
            return self.load(simd, group);
        };
        let memory = match access.object {
            MemoryObject::Shared(variable) => View::from(&mut self.shared[self.grid.shared_layout.storage(variable)]),
            MemoryObject::Global(id) => self.grid.memory.view(id),
            MemoryObject::Local | MemoryObject::Arguments => return self.load(simd, group),
        };
        self.grid.observer.load(&self.warp.active(group), &access, memory);
        self.warp.registers[word.register] = access.read_regular(simd, memory);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store_word(&mut self, simd: impl Simd, group: Group, word: &Word) -> Result<(), Stop> {
        let Some(access) = self.regular_access(simd, group, &word.address, true).filter(Access::is_dense) else {
            return self.store(simd, group);
        };
        let memory = match access.object {
            MemoryObject::Shared(variable) => View::from(&mut self.shared[self.grid.shared_layout.storage(variable)]),
            MemoryObject::Global(id) => self.grid.memory.view(id),
            MemoryObject::Local | MemoryObject::Arguments => return self.store(simd, group),
        };
        self.grid.observer.store(&self.warp.active(group), &access, memory);
        self.grid.changes += u64::from(access.write_words(simd, memory, &self.warp.registers[word.register]));
        Ok(())
    }

    #[inline(always)]
    pub(super) fn load(&mut self, simd: impl Simd, group: Group) -> Result<(), Stop> {
        simd.outlined(
            #[inline(always)]
            move || self.load_anything(simd, group),
        )
    }

    #[inline(always)]
    pub(super) fn store(&mut self, simd: impl Simd, group: Group) -> Result<(), Stop> {
        simd.outlined(
            #[inline(always)]
            move || self.store_anything(simd, group),
        )
    }

    #[inline(always)]
    fn load_anything(&mut self, simd: impl Simd, group: Group) -> Result<(), Stop> {
        let Op::Load(load) = &self.kernel()[group.position.pc].op else { unreachable!("decoded as a load") };
        let part = load.part.bytes();
        let mut request = Request::new(&self.warp.registers, group, &load.address, load.bytes(), false);
        request.overhang = unread_tail(load);
        if load.order.may_be_guess {
            request.allow_whole_word();
        }
        while let Some(access) = self.next_access(simd, &mut request) {
            self.read(
                simd,
                group,
                &access,
                part,
                #[inline(always)]
                |registers, index, row| {
                    let row = if part < 4 { &extend(row, load.part) } else { row };
                    registers.write(load.registers[index], access.lanes, row);
                },
            );
            if load.order.on_mbarrier && access.peer.is_some() {
                return Err(self.trap(group, "a wait on an `mbarrier` of another block".into()));
            } else if load.order.is_strong() {
                let lane = first_lane(access.lanes);
                let seen = [access.lanes, access.offsets[lane], self.warp.registers[load.registers[0]][lane]];
                self.warp.spin.polled(group.position, seen);
            }
        }
        if request.refused != 0 {
            self.refuse(&request)?;
            load.registers
                .iter()
                .for_each(|register| self.warp.registers.write(*register, request.refused, &Row::splat(0)));
        }
        Ok(())
    }

    #[inline(always)]
    fn store_anything(&mut self, simd: impl Simd, group: Group) -> Result<(), Stop> {
        let Op::Store(store) = &self.kernel()[group.position.pc].op else { unreachable!("decoded as a store") };
        let mut request = Request::new(&self.warp.registers, group, &store.address, store.bytes(), true);
        while let Some(access) = self.next_access(simd, &mut request) {
            self.write(group, &access, store.part.bytes(), &store.registers);
        }
        if request.refused != 0 { self.refuse(&request) } else { Ok(()) }
    }

    /// Shows the observer a load, and gives `receive` the index and value of each part of `size` bytes.
    /// The bits of a word beyond that size are unspecified.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        simd: impl Simd,
        group: Group,
        access: &Access,
        size: u32,
        mut receive: impl FnMut(&mut Registers, usize, &Row),
    ) {
        let memory = match access.object {
            MemoryObject::Global(id) => self.grid.memory.view(id),
            MemoryObject::Shared(variable) => {
                self.grid.peers.view(self.shared, &self.grid.shared_layout, access.peer, variable)
            }
            MemoryObject::Arguments => View::from(&mut self.grid.arguments[..]),
            MemoryObject::Local => View::default(),
        };
        self.grid.observer.load(&self.warp.active(group), access, memory);
        for index in 0..access.size >> size.trailing_zeros() {
            let row = match access.object {
                MemoryObject::Local => self.warp.stack.read(group.position.pc, access, index * size),
                _ => access.read(simd, memory, index * size, size),
            };
            receive(&mut self.warp.registers, index as usize, &row);
        }
    }

    /// Shows the observer a store, and writes `size` bytes of each of `parts`.
    #[inline(always)]
    fn write(&mut self, group: Group, access: &Access, size: u32, parts: &[Reg]) {
        let memory = match access.object {
            MemoryObject::Global(id) => self.grid.memory.view(id),
            MemoryObject::Shared(variable) => {
                self.grid.peers.view(self.shared, &self.grid.shared_layout, access.peer, variable)
            }
            MemoryObject::Local | MemoryObject::Arguments => View::default(),
        };
        self.grid.observer.store(&self.warp.active(group), access, memory);
        for (index, &register) in parts.iter().enumerate() {
            let skip = index as u32 * size;
            let row = &self.warp.registers[register];
            if access.object == MemoryObject::Local {
                self.warp.stack.write(group.position.pc, access, skip, size, row);
            } else {
                self.grid.changes += u64::from(access.write(memory, skip, size, row));
            }
        }
    }
}

/// The bytes at the end of a vector that nothing reads. Compilers load four elements for the sake of the first three.
#[inline(always)]
fn unread_tail(load: &LoadStore) -> u32 {
    let is_unread = |part: &u32| load.order.unread_parts.unbounded_shr(*part) & 1 != 0;
    (1..load.registers.len() as u32).rev().take_while(is_unread).count() as u32 * load.part.bytes()
}

#[inline(always)]
pub(crate) fn extend(row: &Row, ty: Type) -> Row {
    let spare = 32 - 8 * ty.bytes();
    if ty.is_signed() {
        Row::from_fn(|lane| ((row[lane] << spare) as i32 >> spare) as u32)
    } else {
        Row::from_fn(|lane| row[lane] << spare >> spare)
    }
}
