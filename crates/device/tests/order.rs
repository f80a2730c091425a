//! Holds the order between streams against a plain reference, on random programs.
//!
//! The reference keeps, for each piece of work, the set of all that comes before it, and every access for ever. A program
//! is made a step at a time, and seldom takes a step that the reference calls a race. The first that it takes must be the
//! first that the context reports.
#![allow(unsafe_code, reason = "a context is made with a promise about the host's memory")]

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use report::{Event, Frame, Kind, Mode};
use warpcheck_device::context::*;
use warpcheck_device::{Error, Launch, Search, Settings, Source};

const BYTES: u64 = 64;
/// Each thread copies one byte, with the same stride on both sides.
const COPY: &str = ".version 8.0\n.target sm_80\n.address_size 64
.entry copy(.param .u64 to, .param .u64 from, .param .u64 stride) {
  .reg .b64 %a<4>; .reg .b32 %r<2>;
  ld.param.u64 %a0, [to]; ld.param.u64 %a1, [from]; ld.param.u64 %a2, [stride];
  mov.u32 %r0, %tid.x; cvt.u64.u32 %a3, %r0;
  mad.lo.u64 %a0, %a3, %a2, %a0; mad.lo.u64 %a1, %a3, %a2, %a1;
  ld.global.u8 %r1, [%a1]; st.global.u8 [%a0], %r1;
}";

struct Nowhere;

impl CallSite for Nowhere {
    fn call(&self) -> &str {
        "a call"
    }

    fn frames(&self) -> Vec<Frame> {
        Vec::new()
    }
}

/// It sights an access only if a guard asks for that.
struct MockHost {
    origin: Origin,
    guards: Mutex<Vec<Guard>>,
    sightings: Mutex<Vec<Sighting>>,
}

impl Host for MockHost {
    fn origin(&self) -> Origin {
        self.origin.clone()
    }

    fn flush_output(&self) {}

    fn threads(&self) -> Option<Threads> {
        Some(Threads { count: 1, awake: 1 })
    }

    fn guard(&self, guards: &[Guard]) {
        *self.guards.lock().unwrap() = guards.to_vec();
    }

    fn set_working(&self, _: bool) {}

    fn take_sightings(&self) -> Vec<Sighting> {
        std::mem::take(&mut self.sightings.lock().unwrap())
    }

    fn stop(&self, error: Error) -> ! {
        panic!("{error}")
    }

    fn stop_early(&self) -> ! {
        unreachable!("there is no limit on launches")
    }
}

/// The numbers of some work.
type Past = BTreeSet<usize>;
/// Each address, and whether it is written.
type Touches = Vec<(u64, bool)>;

#[derive(Clone, Default)]
struct Reference {
    work: Vec<Touches>,
    host: Past,
    /// Whether each is non-blocking, and what it has done. The first is the legacy stream. Destroyed ones stay.
    streams: Vec<(bool, Past)>,
    events: [Option<Past>; 3],
    has_raced: bool,
}

impl Reference {
    fn before(&self, stream: usize) -> Past {
        let is_tied = |other: usize| other == stream || stream.min(other) == 0 && !self.streams[stream.max(other)].0;
        let tied = (0..self.streams.len()).filter(|other| is_tied(*other));
        tied.flat_map(|other| &self.streams[other].1).chain(&self.host).copied().collect()
    }

    fn perform(&mut self, mut past: Past, touches: Touches) -> Past {
        let clash = |&(address, writes): &(u64, bool)| touches.iter().any(|own| own.0 == address && (own.1 || writes));
        self.has_raced |=
            (0..self.work.len()).any(|other| !past.contains(&other) && self.work[other].iter().any(clash));
        past.insert(self.work.len());
        self.work.push(touches);
        past
    }

    fn issue(&mut self, stream: usize, touches: Touches) {
        self.streams[stream].1 = self.perform(self.before(stream), touches);
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

struct Program {
    random: Random,
    host: Arc<MockHost>,
    context: Arc<SharedContext>,
    reference: Reference,
    /// The live ones, each with its index in the reference.
    streams: Vec<(usize, StreamName)>,
    events: [Handle; 3],
    /// The last is pinned.
    buffers: [u64; 3],
    kernel: Handle,
    races: Arc<Mutex<usize>>,
}

/// What to do to the context, if the step is taken.
type Action = Box<dyn FnOnce(&mut Program)>;

impl Program {
    fn new(seed: u64) -> Program {
        let races = Arc::new(Mutex::new(0));
        let count = races.clone();
        let sink = move |event| {
            *count.lock().unwrap() +=
                usize::from(matches!(event, Event::Finding { finding, .. } if finding.kind == Kind::StreamRace));
        };
        let host = Arc::new(MockHost {
            origin: Origin(Arc::new(Nowhere)),
            guards: Mutex::default(),
            sightings: Mutex::default(),
        });
        let settings = Settings { lists_every_access: true, search: Search::None, ..Settings::new(Mode::Run) };
        // SAFETY: it is given only addresses that it has allocated.
        let context = unsafe { SharedContext::new(settings, Arc::new(sink), host.clone()) };
        let mut call = context.enter(Caller::default()).unwrap();
        let kinds = [MemoryKind::Device, MemoryKind::Device, MemoryKind::Pinned { flags: 0 }];
        let buffers = kinds.map(|kind| call.allocate(kind, BYTES).unwrap());
        let events = [(); 3].map(|()| call.create_event(false));
        let module = call.add_module(Image::Ptx(vec![Source { name: "copy.ptx".into(), text: COPY.into() }]));
        let kernel = call.declare_function(module, "copy").unwrap();
        drop(call);
        let reference = Reference { streams: vec![(false, Past::new())], ..Reference::default() };
        let streams = vec![(0, StreamName::Legacy)];
        Program { random: Random(seed), host, context, reference, streams, events, buffers, kernel, races }
    }

    fn call(&self) -> Call<'_> {
        self.context.enter(Caller::default()).unwrap()
    }

    fn range(&mut self, buffer: usize, bytes: u64) -> Range<u64> {
        let start = self.buffers[buffer] + self.random.below((BYTES - bytes + 1) as usize) as u64;
        start..start + bytes
    }

    /// A fill, a copy or a kernel.
    fn work(&mut self) -> (Work, Touches) {
        let count = 1 + self.random.below(4) as u64;
        let stride = 1 + self.random.below(3) as u64;
        let buffer = self.random.below(3);
        let other = if buffer == 0 { 1 + self.random.below(2) } else { 0 };
        let [to, from] = [buffer, other].map(|buffer| self.range(buffer, count * stride).start);
        let strided = |start: u64, writes| (0..count).map(move |index| (start + index * stride, writes));
        let both = strided(to, true).chain(strided(from, false)).collect();
        let extent = Extent::flat(1, count);
        match self.random.below(3) {
            0 => (Work::Fill(Fill::bytes(Place::flat(to, stride, extent), extent, 1)), strided(to, true).collect()),
            1 => (
                Work::Transfer(Transfer::flat((to, stride), (from, stride), extent, Direction::Inferred).unwrap()),
                both,
            ),
            _ => {
                let arguments = [to, from, stride].map(u64::to_le_bytes).concat();
                let launch = Launch { grid: [1; 3], block: [count as u32, 1, 1], arguments, ..Launch::default() };
                (Work::Kernel(self.call().prepare_call(self.kernel, launch).unwrap()), both)
            }
        }
    }

    fn graph(&mut self, stream: usize, name: StreamName, model: &mut Reference) -> Action {
        let graph = self.call().create_graph();
        let start = model.before(stream);
        let mut nodes: Vec<(Handle, Past)> = Vec::new();
        for _ in 0..2 + self.random.below(4) {
            let after: Vec<_> = nodes.iter().filter(|_| self.random.below(2) == 0).collect();
            let past = after.iter().flat_map(|(_, past)| past).chain(&start).copied().collect();
            let (work, touches) = self.work();
            let node = self.call().add_node(graph, after.iter().map(|(node, _)| *node).collect(), work).unwrap();
            nodes.push((node, model.perform(past, touches)));
        }
        model.streams[stream].1 = nodes.into_iter().flat_map(|(_, past)| past).collect();
        let instance = self.call().instantiate(graph, Instantiation { flags: 0, frees_on_launch: false }).unwrap();
        Box::new(move |program| program.call().launch_graph(instance, name).unwrap())
    }

    fn host_access(&mut self, model: &mut Reference) -> Action {
        let bytes = self.range(2, 4);
        let writes = self.random.below(2) == 0;
        model.host = model.perform(model.host.clone(), bytes.clone().map(|address| (address, writes)).collect());
        Box::new(move |program| {
            let MockHost { origin, guards, sightings } = &*program.host;
            if guards.lock().unwrap().iter().any(|it| it.pages.contains(&bytes.start) && (writes || !it.allows_reads)) {
                let access = HostAccess {
                    bytes,
                    deed: if writes { Deed::Write } else { Deed::Read },
                    origin: origin.clone(),
                    is_in_host_function: false,
                };
                sightings.lock().unwrap().push(Sighting::Access(access));
            }
            drop(program.call());
        })
    }

    /// Takes one step in `model`. A host that never waits makes the history grow, and be compacted.
    fn choose(&mut self, model: &mut Reference, host_waits: bool) -> Action {
        let place = self.random.below(self.streams.len());
        let (stream, name) = self.streams[place];
        let number = self.random.below(3);
        let event = self.events[number];
        match self.random.below(if host_waits { 45 } else { 40 }) {
            0..18 => {
                let (work, touches) = self.work();
                model.issue(stream, touches);
                Box::new(move |program| program.call().issue(name, work).unwrap())
            }
            18..25 => {
                model.issue(stream, Vec::new());
                model.events[number] = Some(model.streams[stream].1.clone());
                Box::new(move |program| program.call().record_event(event, name, false).unwrap())
            }
            25..32 => {
                if let Some(recorded) = model.events[number].clone() {
                    model.issue(stream, Vec::new());
                    model.streams[stream].1.extend(recorded);
                }
                Box::new(move |program| program.call().wait_for_event(name, event, false).unwrap())
            }
            32 | 33 => self.graph(stream, name, model),
            34..37 => self.host_access(model),
            37 if stream != 0 => Box::new(move |program| {
                program.call().destroy_stream(name).unwrap();
                program.streams.remove(place);
            }),
            37..40 if self.streams.len() < 5 => {
                let index = model.streams.len();
                model.streams.push((number == 0, Past::new()));
                Box::new(move |program| {
                    let handle = program.call().create_stream(number == 0, 0);
                    program.streams.push((index, StreamName::Created(handle)));
                })
            }
            40 => {
                model.host.extend(if stream == 0 { model.before(0) } else { model.streams[stream].1.clone() });
                Box::new(move |program| program.call().synchronize_stream(name).unwrap())
            }
            41 => {
                model.host.extend(model.events[number].iter().flatten());
                Box::new(move |program| program.call().query_event(event).unwrap())
            }
            42 => {
                model.host = (0..model.work.len()).collect();
                Box::new(|program| program.call().synchronize_device().unwrap())
            }
            43 | 44 => {
                // A synchronous fill waits only if it is of the host's memory.
                let bytes = self.range(number, 3);
                model.issue(0, bytes.clone().map(|address| (address, true)).collect());
                if number == 2 {
                    model.host = model.streams[0].1.clone();
                }
                let extent = Extent::flat(3, 1);
                let fill = Work::Fill(Fill::bytes(Place::flat(bytes.start, 3, extent), extent, 0));
                Box::new(move |program| program.call().issue_synchronously(fill).unwrap())
            }
            _ => Box::new(|_| ()),
        }
    }
}

#[test]
fn the_first_race_is_the_references() {
    let mut racing = 0;
    for seed in 0..120 {
        let mut program = Program::new(seed);
        let is_long = seed % 15 == 0;
        let calm_steps = if is_long { 700 } else { program.random.below(60) };
        for step in 0..calm_steps + 60 {
            let mut model = program.reference.clone();
            let action = program.choose(&mut model, !is_long);
            if model.has_raced && step < calm_steps {
                continue;
            }
            action(&mut program);
            assert_eq!(*program.races.lock().unwrap() > 0, model.has_raced, "seed {seed}, step {step}");
            if model.has_raced {
                racing += 1;
                break;
            }
            program.reference = model;
        }
    }
    assert!((60..120).contains(&racing), "{racing} programs raced");
}
