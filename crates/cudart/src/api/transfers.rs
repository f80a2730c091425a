//! Copying and setting memory.

use super::require_device;
use crate::foreign::Ptr;
use crate::runtime::{Direction, Extent, Fill, Pitched, Place, StreamName, Transfer, Work, issue, run_now, runtime};
use crate::status::Result;

/// `cudaMemcpy3DPeerParms`.
#[repr(C)]
#[derive(Clone, Copy)]
struct PeerTransfer {
    from: Place,
    from_device: i32,
    to: Place,
    to_device: i32,
    extent: Extent,
}

pub fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Work {
    Work::Transfer(Transfer::linear(to, from, bytes, direction))
}

pub fn to_symbol(symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction) -> Result<Work> {
    let to = runtime()?.in_symbol(symbol, bytes, offset, direction, Direction::TO_DEVICE)?;
    Ok(linear(to, from, bytes, direction))
}

pub fn from_symbol(to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction) -> Result<Work> {
    let from = runtime()?.in_symbol(symbol, bytes, offset, direction, Direction::TO_HOST)?;
    Ok(linear(to, from, bytes, direction))
}

fn between_peers(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64) -> Result<Work> {
    require_device(to_device).and(require_device(from_device))?;
    Ok(linear(to, from, bytes, Direction::ON_DEVICE))
}

fn box_between_peers(PeerTransfer { from, from_device, to, to_device, extent }: PeerTransfer) -> Result<Work> {
    require_device(to_device).and(require_device(from_device))?;
    Ok(Work::Transfer(Transfer { from, to, extent, direction: Direction::ON_DEVICE }))
}

fn fill_rows(to: u64, pitch: u64, value: u32, width: u64, height: u64) -> Work {
    let extent = Extent::flat(width, height);
    Work::Fill(Fill::bytes(Place::flat(to, pitch, extent), extent, value))
}

export! {
    fn cudaMemcpy | cudaMemcpy_ptds(to: u64, from: u64, bytes: u64, direction: Direction) {
        run_now(linear(to, from, bytes, direction))
    }

    fn cudaMemcpyAsync | cudaMemcpyAsync_ptsz(to: u64, from: u64, bytes: u64, direction: Direction, stream: StreamName) {
        issue(stream, linear(to, from, bytes, direction))
    }

    fn cudaMemcpy2D | cudaMemcpy2D_ptds(
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, direction: Direction
    ) {
        let transfer = Transfer::flat((to, to_pitch), (from, from_pitch), Extent::flat(width, height), direction)?;
        run_now(Work::Transfer(transfer))
    }

    fn cudaMemcpy2DAsync | cudaMemcpy2DAsync_ptsz(
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, direction: Direction,
        stream: StreamName
    ) {
        let transfer = Transfer::flat((to, to_pitch), (from, from_pitch), Extent::flat(width, height), direction)?;
        issue(stream, Work::Transfer(transfer))
    }

    fn cudaMemcpy3D | cudaMemcpy3D_ptds(transfer: Ptr<Transfer>) {
        run_now(Work::Transfer(transfer.get()?))
    }

    fn cudaMemcpy3DAsync | cudaMemcpy3DAsync_ptsz(transfer: Ptr<Transfer>, stream: StreamName) {
        issue(stream, Work::Transfer(transfer.get()?))
    }

    fn cudaMemcpyPeer(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64) {
        run_now(between_peers(to, to_device, from, from_device, bytes)?)
    }

    fn cudaMemcpyPeerAsync(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64, stream: StreamName) {
        issue(stream, between_peers(to, to_device, from, from_device, bytes)?)
    }

    fn cudaMemcpy3DPeer | cudaMemcpy3DPeer_ptds(transfer: Ptr<PeerTransfer>) {
        run_now(box_between_peers(transfer.get()?)?)
    }

    fn cudaMemcpy3DPeerAsync | cudaMemcpy3DPeerAsync_ptsz(transfer: Ptr<PeerTransfer>, stream: StreamName) {
        issue(stream, box_between_peers(transfer.get()?)?)
    }

    fn cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds(symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction) {
        run_now(to_symbol(symbol, from, bytes, offset, direction)?)
    }

    fn cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz(
        symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction, stream: StreamName
    ) {
        issue(stream, to_symbol(symbol, from, bytes, offset, direction)?)
    }

    fn cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds(to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction) {
        run_now(from_symbol(to, symbol, bytes, offset, direction)?)
    }

    fn cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz(
        to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction, stream: StreamName
    ) {
        issue(stream, from_symbol(to, symbol, bytes, offset, direction)?)
    }

    fn cudaMemset | cudaMemset_ptds(to: u64, value: u32, bytes: u64) {
        run_now(fill_rows(to, bytes, value, bytes, 1))
    }

    fn cudaMemsetAsync | cudaMemsetAsync_ptsz(to: u64, value: u32, bytes: u64, stream: StreamName) {
        issue(stream, fill_rows(to, bytes, value, bytes, 1))
    }

    fn cudaMemset2D | cudaMemset2D_ptds(to: u64, pitch: u64, value: u32, width: u64, height: u64) {
        run_now(fill_rows(to, pitch, value, width, height))
    }

    fn cudaMemset2DAsync | cudaMemset2DAsync_ptsz(to: u64, pitch: u64, value: u32, width: u64, height: u64, stream: StreamName) {
        issue(stream, fill_rows(to, pitch, value, width, height))
    }

    fn cudaMemset3D | cudaMemset3D_ptds(to: Pitched, value: u32, extent: Extent) {
        run_now(Work::Fill(Fill::bytes(to.into(), extent, value)))
    }

    fn cudaMemset3DAsync | cudaMemset3DAsync_ptsz(to: Pitched, value: u32, extent: Extent, stream: StreamName) {
        issue(stream, Work::Fill(Fill::bytes(to.into(), extent, value)))
    }
}
