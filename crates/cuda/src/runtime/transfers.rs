//! Copying and setting memory.

use device::context::{self, Direction, Fill, Place, Transfer, Work};
use device::{Code, Result, require};

use super::{registry, require_device};
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;

/// `cudaMemcpyKind`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct CopyKind(u32);

const DIRECTIONS: [Direction; 5] =
    [Direction::OnHost, Direction::ToDevice, Direction::ToHost, Direction::OnDevice, Direction::Inferred];

/// `cudaExtent`, with the width in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// `cudaPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pitched {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    /// The rows in a slice.
    pub height: u64,
}

/// One side of a `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Side {
    array: u64,
    position: [u64; 3],
    memory: Pitched,
}

/// `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BoxTransfer {
    from: Side,
    to: Side,
    extent: Extent,
    kind: CopyKind,
}

/// `cudaMemcpy3DPeerParms`.
#[repr(C)]
#[derive(Clone, Copy)]
struct PeerTransfer {
    from: Side,
    from_device: i32,
    to: Side,
    to_device: i32,
    extent: Extent,
}

impl CopyKind {
    fn direction(self) -> Result<Direction> {
        let unknown = || Code::InvalidDirection.because(format!("{} is no `cudaMemcpyKind`", self.0));
        DIRECTIONS.get(self.0 as usize).copied().ok_or_else(unknown)
    }

    fn of(direction: Direction) -> CopyKind {
        CopyKind(DIRECTIONS.iter().take_while(|other| **other != direction).count() as u32)
    }
}

impl From<Extent> for context::Extent {
    fn from(Extent { width, height, depth }: Extent) -> context::Extent {
        context::Extent { width, height, depth }
    }
}

impl Pitched {
    fn at(self, position: [u64; 3]) -> Place {
        Place { address: self.address, pitch: self.pitch, height: self.height, position }
    }
}

impl BoxTransfer {
    pub fn work(self) -> Result<Work> {
        let direction = self.kind.direction()?;
        require(self.to.array == 0 && self.from.array == 0, Code::InvalidValue)?;
        let [to, from] = [self.to, self.from].map(|side| side.memory.at(side.position));
        Ok(Work::Transfer(Transfer::new(to, from, self.extent.into(), direction)))
    }

    pub fn describing(transfer: &Transfer) -> BoxTransfer {
        let context::Extent { width, height, depth } = transfer.extent;
        let [to, from] = [transfer.to, transfer.from].map(|Place { address, pitch, height, position }| Side {
            array: 0,
            position,
            memory: Pitched { address, pitch, width, height },
        });
        BoxTransfer { from, to, extent: Extent { width, height, depth }, kind: CopyKind::of(transfer.direction) }
    }
}

pub fn linear(to: u64, from: u64, bytes: u64, kind: CopyKind) -> Result<Work> {
    Ok(Work::Transfer(Transfer::linear(to, from, bytes, kind.direction()?)))
}

/// Each side is an address and a pitch.
fn rows(to: (u64, u64), from: (u64, u64), width: u64, height: u64, kind: CopyKind) -> Result<Work> {
    Transfer::flat(to, from, context::Extent::flat(width, height), kind.direction()?).map(Work::Transfer)
}

/// The address `offset` bytes into a device variable, for a copy whose direction may be `expected`.
fn in_symbol(symbol: u64, bytes: u64, offset: u64, kind: CopyKind, expected: Direction) -> Result<u64> {
    let variable = registry::variable(symbol)?;
    if bytes > 0 && offset.saturating_add(bytes) > variable.size {
        let reason = format!("{bytes} bytes at offset {offset} do not fit a variable of {} bytes", variable.size);
        return Err(Code::InvalidValue.because(reason));
    }
    if ![expected, Direction::OnDevice, Direction::Inferred].contains(&kind.direction()?) {
        return Err(Code::InvalidDirection.because("the direction says that the symbol is on the host"));
    }
    Ok(variable.address.wrapping_add(offset))
}

pub fn to_symbol(symbol: u64, from: u64, bytes: u64, offset: u64, kind: CopyKind) -> Result<Work> {
    linear(in_symbol(symbol, bytes, offset, kind, Direction::ToDevice)?, from, bytes, kind)
}

pub fn from_symbol(to: u64, symbol: u64, bytes: u64, offset: u64, kind: CopyKind) -> Result<Work> {
    linear(to, in_symbol(symbol, bytes, offset, kind, Direction::ToHost)?, bytes, kind)
}

fn between_peers(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64) -> Result<Work> {
    require_device(to_device).and(require_device(from_device))?;
    linear(to, from, bytes, CopyKind::of(Direction::OnDevice))
}

fn box_between_peers(PeerTransfer { from, from_device, to, to_device, extent }: PeerTransfer) -> Result<Work> {
    require_device(to_device).and(require_device(from_device))?;
    BoxTransfer { from, to, extent, kind: CopyKind::of(Direction::OnDevice) }.work()
}

fn fill_rows(to: u64, pitch: u64, value: u32, width: u64, height: u64) -> Work {
    let extent = context::Extent::flat(width, height);
    Work::Fill(Fill::bytes(Place::flat(to, pitch, extent), extent, value))
}

fn issue(stream: StreamHandle, work: Work) -> Result {
    context()?.issue(stream.name(), work)
}

fn issue_synchronously(work: Work) -> Result {
    context()?.issue_synchronously(work)
}

export_work! {
    fn cudaMemcpy | cudaMemcpy_ptds(to: u64, from: u64, bytes: u64, kind: CopyKind) {
        issue_synchronously(linear(to, from, bytes, kind)?)
    }

    fn cudaMemcpyAsync | cudaMemcpyAsync_ptsz(to: u64, from: u64, bytes: u64, kind: CopyKind, stream: StreamHandle) {
        issue(stream, linear(to, from, bytes, kind)?)
    }

    fn cudaMemcpy2D | cudaMemcpy2D_ptds(
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: CopyKind
    ) {
        issue_synchronously(rows((to, to_pitch), (from, from_pitch), width, height, kind)?)
    }

    fn cudaMemcpy2DAsync | cudaMemcpy2DAsync_ptsz(
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: CopyKind,
        stream: StreamHandle
    ) {
        issue(stream, rows((to, to_pitch), (from, from_pitch), width, height, kind)?)
    }

    fn cudaMemcpy3D | cudaMemcpy3D_ptds(transfer: Ptr<BoxTransfer>) {
        issue_synchronously(transfer.get()?.work()?)
    }

    fn cudaMemcpy3DAsync | cudaMemcpy3DAsync_ptsz(transfer: Ptr<BoxTransfer>, stream: StreamHandle) {
        issue(stream, transfer.get()?.work()?)
    }

    fn cudaMemcpyPeer(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64) {
        issue_synchronously(between_peers(to, to_device, from, from_device, bytes)?)
    }

    fn cudaMemcpyPeerAsync(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64, stream: StreamHandle) {
        issue(stream, between_peers(to, to_device, from, from_device, bytes)?)
    }

    fn cudaMemcpy3DPeer | cudaMemcpy3DPeer_ptds(transfer: Ptr<PeerTransfer>) {
        issue_synchronously(box_between_peers(transfer.get()?)?)
    }

    fn cudaMemcpy3DPeerAsync | cudaMemcpy3DPeerAsync_ptsz(transfer: Ptr<PeerTransfer>, stream: StreamHandle) {
        issue(stream, box_between_peers(transfer.get()?)?)
    }

    fn cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds(symbol: u64, from: u64, bytes: u64, offset: u64, kind: CopyKind) {
        issue_synchronously(to_symbol(symbol, from, bytes, offset, kind)?)
    }

    fn cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz(
        symbol: u64, from: u64, bytes: u64, offset: u64, kind: CopyKind, stream: StreamHandle
    ) {
        issue(stream, to_symbol(symbol, from, bytes, offset, kind)?)
    }

    fn cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds(to: u64, symbol: u64, bytes: u64, offset: u64, kind: CopyKind) {
        issue_synchronously(from_symbol(to, symbol, bytes, offset, kind)?)
    }

    fn cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz(
        to: u64, symbol: u64, bytes: u64, offset: u64, kind: CopyKind, stream: StreamHandle
    ) {
        issue(stream, from_symbol(to, symbol, bytes, offset, kind)?)
    }

    fn cudaMemset | cudaMemset_ptds(to: u64, value: u32, bytes: u64) {
        issue_synchronously(fill_rows(to, bytes, value, bytes, 1))
    }

    fn cudaMemsetAsync | cudaMemsetAsync_ptsz(to: u64, value: u32, bytes: u64, stream: StreamHandle) {
        issue(stream, fill_rows(to, bytes, value, bytes, 1))
    }

    fn cudaMemset2D | cudaMemset2D_ptds(to: u64, pitch: u64, value: u32, width: u64, height: u64) {
        issue_synchronously(fill_rows(to, pitch, value, width, height))
    }

    fn cudaMemset2DAsync | cudaMemset2DAsync_ptsz(to: u64, pitch: u64, value: u32, width: u64, height: u64, stream: StreamHandle) {
        issue(stream, fill_rows(to, pitch, value, width, height))
    }

    fn cudaMemset3D | cudaMemset3D_ptds(to: Pitched, value: u32, extent: Extent) {
        issue_synchronously(Work::Fill(Fill::bytes(to.at([0; 3]), extent.into(), value)))
    }

    fn cudaMemset3DAsync | cudaMemset3DAsync_ptsz(to: Pitched, value: u32, extent: Extent, stream: StreamHandle) {
        issue(stream, Work::Fill(Fill::bytes(to.at([0; 3]), extent.into(), value)))
    }
}
