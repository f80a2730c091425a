//! Findings in the words of the language that a kernel is written in. The checks speak CUDA C++.

use std::sync::{LazyLock, Mutex, PoisonError};

use device::demangle;
use report::{AccessKind, Detail, Event, Finding, Kind, MissingOrder, Race, RaceScope, Severity};
use rustc_hash::FxHashMap;

/// What a kernel is written in.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Cuda,
    Numba,
    Triton,
}

/// In the order in which they are replaced. Numba has most of CUDA's functions, under other names.
const NUMBA: [(&str, &str); 25] = [
    ("\n<", "\ndone.wait(<"),
    (">.wait_event(done)", ">)"),
    ("auto value = ...;  // the reads", "value = ...  # the reads"),
    ("... = value;       // the write", "... = value  # the write"),
    ("unsigned mask = __ballot_sync(0xffffffff, condition);", "mask = cuda.ballot_sync(0xffffffff, condition)"),
    ("value += source_takes_part ? shuffled : 0;", "value += shuffled if source_takes_part else 0"),
    ("atomicAdd(&total, value)", "cuda.atomic.add(total, index, value)"),
    ("a relaxed atomic load, such as `cuda::atomic_ref<T>(x).load(cuda::memory_order_relaxed)`", ADD_NOTHING),
    ("__syncwarp();", "__syncwarp()"),
    ("atomicAdd", "cuda.atomic.add"),
    ("atomicCAS", "cuda.atomic.cas"),
    ("__syncwarp", "cuda.syncwarp"),
    ("__syncthreads", "cuda.syncthreads"),
    ("__threadfence", "cuda.threadfence"),
    ("__activemask", "cuda.activemask"),
    ("__ballot_sync", "cuda.ballot_sync"),
    ("__shfl_sync", "cuda.shfl_sync"),
    ("__shfl_up_sync", "cuda.shfl_up_sync"),
    ("__shfl_down_sync", "cuda.shfl_down_sync"),
    ("__shfl_xor_sync", "cuda.shfl_xor_sync"),
    ("__all_sync", "cuda.all_sync"),
    ("__any_sync", "cuda.any_sync"),
    ("__uni_sync", "cuda.eq_sync"),
    ("__match_any_sync", "cuda.match_any_sync"),
    ("__match_all_sync", "cuda.match_all_sync"),
];
const ADD_NOTHING: &str = "an atomic, such as `cuda.atomic.add(array, index, 0)`";

const TRITON: [(&str, &str); 6] = [
    ("atomicAdd(&total, value)", "tl.atomic_add(pointer, value)"),
    (
        "a relaxed atomic load, such as `cuda::atomic_ref<T>(x).load(cuda::memory_order_relaxed)`",
        "`tl.atomic_add(pointer, 0)`",
    ),
    ("atomicAdd", "tl.atomic_add"),
    ("atomicCAS", "tl.atomic_cas"),
    ("__syncwarp", "tl.debug_barrier"),
    ("__syncthreads", "tl.debug_barrier"),
];

/// For the host's side. The methods are those of PyTorch and CuPy.
const HOST: [(&str, &str); 8] = [
    ("cudaEventRecord(done, /* ", "done.record(<"),
    (" */);      // after", ">)  # after"),
    ("cudaStreamWaitEvent(/* ", "<"),
    (" */, done);  // before", ">.wait_event(done)  # before"),
    ("`cudaStreamSynchronize`", "`synchronize()`"),
    ("`cudaEventSynchronize` ", ""),
    ("; a `beta` of 0 leaves C unread", ""),
    ("keep the call to", "keep to"),
];

/// By the kernels' names as findings give them.
static LANGUAGES: LazyLock<Mutex<FxHashMap<String, Language>>> = LazyLock::new(Mutex::default);

pub fn set_language(kernel: &str, language: Language) {
    LANGUAGES.lock().unwrap_or_else(PoisonError::into_inner).insert(demangle(kernel), language);
}

/// `None` for what a Python programmer can do nothing about.
pub fn reword(mut event: Event) -> Option<Event> {
    match &mut event {
        Event::Finding { finding, .. } => return reword_finding(finding).then_some(event),
        Event::Withheld(findings) => findings.retain_mut(reword_finding),
        _ => {}
    }
    Some(event)
}

/// Says whether it is to be kept.
fn reword_finding(finding: &mut Finding) -> bool {
    let language = LANGUAGES.lock().unwrap_or_else(PoisonError::into_inner).get(&finding.kernel).copied();
    replace_all(finding, &HOST);
    match language {
        // `cuda.atomic.max` and its like are loops that first read the value plainly.
        Some(Language::Numba) if is_within_one_atomic(finding) => return false,
        Some(Language::Numba) => replace_all(finding, &NUMBA),
        // Triton's compiler has several threads store one value, wherever a tensor is smaller than the block.
        Some(Language::Triton) if is_harmless_race(finding) => return false,
        Some(Language::Triton) => {
            finding.help = advice_for_triton(finding).map(String::from).or(finding.help.take());
            replace_all(finding, &TRITON);
        }
        Some(Language::Cuda) | None => {}
    }
    // Python frees nothing when it exits.
    !finding.is_leak()
}

fn is_harmless_race(finding: &Finding) -> bool {
    finding.severity == Severity::Note && finding.witness.is_none() && matches!(finding.detail, Detail::Race(_))
}

fn is_within_one_atomic(finding: &Finding) -> bool {
    let has_atomic = matches!(finding.detail, Detail::Race(race) if race.accesses.contains(&AccessKind::Atomic));
    has_atomic && finding.severity != Severity::Error && finding.sites.windows(2).all(|it| it[0].same_line(&it[1]))
}

fn replace_all(finding: &mut Finding, table: &[(&str, &str)]) {
    let labels = finding.sites.iter_mut().map(|site| &mut site.label);
    for text in labels.chain(&mut finding.notes).chain(&mut finding.help).chain([&mut finding.message]) {
        *text = table.iter().fold(std::mem::take(text), |text, (theirs, ours)| text.replace(theirs, ours));
    }
}

/// Triton's authors see programs and masks, and neither threads nor fences.
fn advice_for_triton(finding: &Finding) -> Option<&'static str> {
    let Detail::Race(Race { scope, missing, .. }) = finding.detail else {
        return (finding.kind == Kind::OutOfBounds)
            .then_some("check the offsets, and give the access a `mask` that leaves out those outside the tensor");
    };
    Some(match (missing, scope) {
        (MissingOrder::CopyWait | MissingOrder::CoherentRead, _) => return None,
        (MissingOrder::Atomic, _) => "make the update one atomic step, such as `tl.atomic_add(pointer, value)`",
        (MissingOrder::SingleWriter, _) => "give each element an address of its own, or use an atomic",
        (_, RaceScope::Warp | RaceScope::Block) => {
            "put `tl.debug_barrier()` between the two accesses: a program's elements are spread over threads, which \
             do not wait for each other"
        }
        (MissingOrder::Barrier, RaceScope::Grid) => {
            "give each program its own part of the tensor, use atomics such as `tl.atomic_add`, or do the second \
             access in a later launch"
        }
        (_, RaceScope::Grid) => {
            "put `tl.debug_barrier()` before the atomic that raises the flag or frees the lock, and leave its `sem` \
             and `scope` at their defaults"
        }
    })
}
