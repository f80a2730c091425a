//! Words for kernels, source lines, threads and memory.

use std::sync::Arc;

use ir::{Kernel, demangle};
use machine::{Executable, Launch, Mask, MemoryObject, Model, Position, WARP_SIZE, WarpId, first_lane, lanes};
use report::{Frame, Lanes, NoVerdict, Site, short};
use rustc_hash::FxHashMap;

/// Deep recursion would otherwise make a report of thousands of frames.
const MAX_FRAMES: usize = 64;

/// The launch that a finding is about.
#[derive(Clone, Copy)]
pub struct LaunchContext<'a> {
    pub executable: &'a Arc<Executable>,
    pub launch: &'a Launch,
    pub model: Model,
    /// The mangled names of the program's variables, by address.
    pub names: &'a FxHashMap<u64, String>,
}

impl<'a> LaunchContext<'a> {
    #[inline(always)]
    pub fn kernel(self) -> &'a Kernel {
        &self.executable.kernel
    }

    pub fn kernel_name(self) -> String {
        demangle(&self.kernel().name)
    }

    pub fn site(self, position: Position, label: impl Into<String>) -> Site {
        site(self.executable, position, label)
    }

    /// The first of the lanes stands for the rest.
    pub fn lanes(self, warp: WarpId, mask: Mask, doing: &'static str) -> Lanes {
        let block = self.launch.block_index(warp.block.index);
        let lane = first_lane(mask) as u32;
        Lanes { block, warp: warp.index, mask, doing: doing.into(), lane, ..Lanes::default() }
    }

    pub fn no_verdict(self, unsupported: machine::Unsupported) -> NoVerdict {
        let (position, label, help) = match unsupported.position {
            Some(position) => (
                position,
                "reached here",
                "keep the program from reaching this, for example by running only its other tests, to check the rest",
            ),
            // Only the limits on a whole launch have no position.
            None => (
                Position::default(),
                "in a launch of this kernel",
                "give the program a smaller input, or raise the limit if `--max-steps` or `--max-memory` set it",
            ),
        };
        let site = Some(Box::new(self.site(position, label)));
        NoVerdict {
            message: format!("{}, in kernel `{}`", unsupported.message, short(&self.kernel_name())),
            site,
            help: Some(help.into()),
        }
    }

    /// "block 3", or "block (1, 2, 0)".
    pub fn block(self, index: u32) -> String {
        format!("block {}", coordinates(self.launch.block_index(index), self.launch.grid))
    }

    pub fn warp(self, warp: WarpId) -> String {
        format!("warp {} of {}", warp.index, self.block(warp.block.index))
    }

    pub fn thread(self, warp: WarpId, lane: usize) -> String {
        let index = self.launch.thread_index(warp.index * WARP_SIZE as u32 + lane as u32);
        format!("thread {} of {}", coordinates(index, self.launch.block), self.block(warp.block.index))
    }

    /// What to call the place that starts at `base`.
    pub fn object(self, object: MemoryObject, base: u64) -> String {
        match object {
            MemoryObject::Shared(variable) => {
                format!("shared `{}`", variable_name(&self.kernel().shared[variable as usize].name))
            }
            MemoryObject::Local => "the thread's local memory".into(),
            MemoryObject::Arguments => "the kernel's arguments".into(),
            MemoryObject::Global(_) => match (self.names.get(&base), self.argument_holding(base)) {
                (Some(name), _) => format!("`{}`", variable_name(name)),
                (None, Some(index)) => match self.kernel().parameter_names.get(index) {
                    Some(name) => format!("`{name}`"),
                    None => format!("the buffer in argument {}", index + 1),
                },
                (None, None) => "a buffer in global memory".into(),
            },
        }
    }

    /// Objects that [`LaunchContext::object`] names alike have the same key.
    pub(crate) fn object_key(self, object: MemoryObject, base: u64) -> ObjectKey {
        match object {
            MemoryObject::Global(_) if !self.names.contains_key(&base) => {
                ObjectKey::Buffer(self.argument_holding(base))
            }
            _ => ObjectKey::Named(object),
        }
    }

    /// Python passes views into an allocation as readily as whole ones, so a named argument may point anywhere in it.
    fn argument_holding(self, base: u64) -> Option<usize> {
        let pointing = |reach: u64| {
            self.kernel().parameters.iter().position(|parameter| {
                let bytes =
                    self.launch.arguments.get(parameter.offset as usize..(parameter.offset + parameter.size) as usize);
                let mut words = bytes.unwrap_or_default().as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
                words.any(|word| word.wrapping_sub(base) < reach)
            })
        };
        let may_be_view = !self.kernel().parameter_names.is_empty() && machine::is_device_address(base);
        pointing(1).or_else(|| pointing(machine::Allocation::MAX_SIZE).filter(|_| may_be_view))
    }
}

/// An object, as far as a user tells it from others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ObjectKey {
    Named(MemoryObject),
    /// By the argument that points to it, which stays the same while allocations come and go.
    Buffer(Option<usize>),
}

pub fn site(executable: &Executable, position: Position, label: impl Into<String>) -> Site {
    let kernel = &executable.kernel;
    let frames = executable.call_chain(position).into_iter().flat_map(|pc| kernel.frames(pc)).take(MAX_FRAMES);
    let chain = frames.map(|frame| Frame {
        file: frame.file.into(),
        line: frame.line,
        column: frame.column,
        function: demangle(frame.function),
    });
    Site::new(chain.collect(), kernel.text(position.pc), label.into())
}

fn variable_name(mangled: &str) -> String {
    demangle(mangled).rsplit("::").next().unwrap_or(mangled).into()
}

fn coordinates([x, y, z]: [u32; 3], size: [u32; 3]) -> String {
    if size[1..] == [1, 1] { x.to_string() } else { format!("({x}, {y}, {z})") }
}

/// "lane 3", "lanes 0-15, 20", or "the odd lanes".
pub(crate) fn lane_list(mask: Mask) -> String {
    let firsts = lanes(mask & !(mask << 1));
    let runs = firsts
        .zip(lanes(mask & !(mask >> 1)))
        .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") });
    match mask {
        0x5555_5555 => "the even lanes".into(),
        0xaaaa_aaaa => "the odd lanes".into(),
        _ => {
            format!("{} {}", if mask.is_power_of_two() { "lane" } else { "lanes" }, runs.collect::<Vec<_>>().join(", "))
        }
    }
}

/// The lanes and a regular verb that agrees with them: "lane 3 reads", "lanes 0-7 read".
pub fn lanes_that(mask: Mask, verb: &str) -> String {
    format!("{} {verb}{}", lane_list(mask), if mask.is_power_of_two() { "s" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_are_listed_as_runs() {
        assert_eq!(lanes_that(1 << 31, "read"), "lane 31 reads");
        assert_eq!(lanes_that(0xc000_1007, "read"), "lanes 0-2, 12, 30-31 read");
        assert_eq!(lane_list(u32::MAX), "lanes 0-31");
    }

    #[test]
    fn names_are_shown_as_written() {
        assert_eq!(demangle("_Z9block_sumPKiPi"), "block_sum");
        assert_eq!(demangle("_Z3sumILi4EEvPi"), "sum<4>");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_ZN8__main__8warp_sumB2v1B4cw51E5ArrayIiLi1E1C7mutable7alignedE"), "warp_sum");
        assert_eq!(variable_name("_ZZ9block_sumPKiPiE4part"), "part");
    }
}
