//! Copying and setting memory.

use device::context::{Direction, Extent, Fill, Place, Transfer, Work};
use device::{Code, Result};

use super::memory::{DEVICE, HOST};
use crate::channel;
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;

// Of `CUmemorytype`.
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// What memory one side of a copy is in.
#[repr(C)]
#[derive(Clone, Copy)]
struct Memory {
    kind: u32,
    host: u64,
    device: u64,
    array: u64,
}

/// One side of a `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Rows {
    position: [u64; 2],
    memory: Memory,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct FlatCopy {
    from: Rows,
    to: Rows,
    width: u64,
    height: u64,
}

/// One side of a `CUDA_MEMCPY3D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Slices {
    position: [u64; 3],
    level: u64,
    memory: Memory,
    context: u64,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D`, and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BoxCopy {
    from: Slices,
    to: Slices,
    extent: [u64; 3],
}

impl Memory {
    fn address(self) -> Result<u64> {
        match self.kind {
            HOST => Ok(self.host),
            DEVICE | UNIFIED => Ok(self.device),
            ARRAY => channel::refuse("copies of CUDA arrays are not supported".into(), "check a test that uses none"),
            kind => Err(Code::InvalidValue.because(format!("{kind} is no `CUmemorytype`"))),
        }
    }
}

impl Slices {
    /// A pitch or a height of 0 stands for that of the box.
    fn place(self, extent: Extent) -> Result<Place> {
        let pitch = if self.pitch == 0 { extent.width } else { self.pitch };
        let height = if self.height == 0 { extent.height } else { self.height };
        Ok(Place { address: self.memory.address()?, pitch, height, position: self.position })
    }
}

impl FlatCopy {
    fn work(self) -> Result<Work> {
        let [from, to] = [self.from, self.to].map(|Rows { position: [x, y], memory, pitch }| Slices {
            position: [x, y, 0],
            level: 0,
            memory,
            context: 0,
            pitch,
            height: 0,
        });
        BoxCopy { from, to, extent: [self.width, self.height, 1] }.work()
    }
}

impl BoxCopy {
    pub fn work(self) -> Result<Work> {
        let [width, height, depth] = self.extent;
        let extent = Extent { width, height, depth };
        let direction = match (self.from.memory.kind, self.to.memory.kind) {
            (DEVICE, DEVICE) => Direction::OnDevice,
            (HOST, DEVICE) => Direction::ToDevice,
            (DEVICE, HOST) => Direction::ToHost,
            (HOST, HOST) => Direction::OnHost,
            _ => Direction::Inferred,
        };
        Ok(Work::Transfer(Transfer::new(self.to.place(extent)?, self.from.place(extent)?, extent, direction)))
    }

    pub fn describing(transfer: &Transfer) -> BoxCopy {
        let kinds = match transfer.direction {
            Direction::OnDevice => [DEVICE, DEVICE],
            Direction::ToDevice => [HOST, DEVICE],
            Direction::ToHost => [DEVICE, HOST],
            Direction::OnHost => [HOST, HOST],
            Direction::Inferred => [UNIFIED, UNIFIED],
        };
        let side = |Place { address, pitch, height, position }, kind| {
            let (host, device) = if kind == HOST { (address, 0) } else { (0, address) };
            Slices { position, level: 0, memory: Memory { kind, host, device, array: 0 }, context: 0, pitch, height }
        };
        let Extent { width, height, depth } = transfer.extent;
        BoxCopy { from: side(transfer.from, kinds[0]), to: side(transfer.to, kinds[1]), extent: [width, height, depth] }
    }
}

fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Work {
    Work::Transfer(Transfer::linear(to, from, bytes, direction))
}

/// `width` counts elements.
fn fill(to: u64, pitch: u64, value: u32, element_bytes: u32, width: u64, height: u64) -> Result<Work> {
    let size = u64::from(element_bytes);
    if !to.is_multiple_of(size) || height > 1 && !pitch.is_multiple_of(size) {
        return Err(Code::InvalidValue.because(format!("the memory is not aligned to {size} bytes")));
    }
    let extent = Extent::flat(width.saturating_mul(size), height);
    Ok(Work::Fill(Fill { to: Place::flat(to, pitch, extent), extent, value, element_bytes }))
}

/// Exports the synchronous and the asynchronous call for some work. The second takes a stream after the same parameters.
macro_rules! export_transfers {
    ($($($now:ident)|+, $($later:ident)|+: |$($parameter:ident: $type:ty),*| $work:expr;)*) => {$(export_work! {
        fn $($now)|+($($parameter: $type),*) {
            let work = $work;
            context()?.issue_synchronously(work)
        }

        fn $($later)|+($($parameter: $type,)* stream: StreamHandle) {
            let work = $work;
            context()?.issue(stream.name(), work)
        }
    })*};
}

export_transfers! {
    cuMemcpy | cuMemcpy_ptds, cuMemcpyAsync | cuMemcpyAsync_ptsz:
        |to: u64, from: u64, bytes: u64| linear(to, from, bytes, Direction::Inferred);
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds, cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz:
        |to: u64, from: u64, bytes: u64| linear(to, from, bytes, Direction::ToDevice);
    cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds, cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz:
        |to: u64, from: u64, bytes: u64| linear(to, from, bytes, Direction::ToHost);
    cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds, cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz:
        |to: u64, from: u64, bytes: u64| linear(to, from, bytes, Direction::OnDevice);
    cuMemcpyPeer | cuMemcpyPeer_ptds, cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz:
        |to: u64, _to_context: u64, from: u64, _from_context: u64, bytes: u64| linear(to, from, bytes, Direction::OnDevice);
    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds,
    cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz:
        |copy: Ptr<FlatCopy>| copy.get()?.work()?;
    cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds,
    cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz:
        |copy: Ptr<BoxCopy>| copy.get()?.work()?;

    cuMemsetD8_v2 | cuMemsetD8_v2_ptds, cuMemsetD8Async | cuMemsetD8Async_ptsz:
        |to: u64, value: u32, count: u64| fill(to, 0, value, 1, count, 1)?;
    cuMemsetD16_v2 | cuMemsetD16_v2_ptds, cuMemsetD16Async | cuMemsetD16Async_ptsz:
        |to: u64, value: u32, count: u64| fill(to, 0, value, 2, count, 1)?;
    cuMemsetD32_v2 | cuMemsetD32_v2_ptds, cuMemsetD32Async | cuMemsetD32Async_ptsz:
        |to: u64, value: u32, count: u64| fill(to, 0, value, 4, count, 1)?;
    cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds, cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz:
        |to: u64, pitch: u64, value: u32, width: u64, height: u64| fill(to, pitch, value, 1, width, height)?;
    cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds, cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz:
        |to: u64, pitch: u64, value: u32, width: u64, height: u64| fill(to, pitch, value, 2, width, height)?;
    cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds, cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz:
        |to: u64, pitch: u64, value: u32, width: u64, height: u64| fill(to, pitch, value, 4, width, height)?;
}
