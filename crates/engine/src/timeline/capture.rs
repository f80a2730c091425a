//! The second replay of a run: takes down the steps of its window in full.

use machine::{Group, Mask, Position, Traced, WARP_SIZE, lanes};
use report::counted;
use report::recording::{Action, Recording, Step, Topic, Track};
use rustc_hash::FxHashMap;

use super::action::performers;
use super::code::Code;
use super::flights::Flights;
use super::request::Request;
use super::session::{Session, StatementCounter, Warp, replay, warp_id};
use super::window::{Window, windows};

/// Of one stack.
const MAX_ENTRIES: usize = 16;

/// `None` if it is of a finding that has no site in the launch.
pub(super) fn record(session: &mut Session, mut request: Request) -> Option<Recording> {
    let windows = windows(session, &mut request);
    let has_sites = |window: &Window| window.first_pass.marks.iter().any(|(_, mark)| mark.site.is_some());
    if matches!(request.topic, Topic::Finding { schedule: None, .. }) && !windows.iter().any(has_sites) {
        return None;
    }
    let context = session.context;
    let mut rows = Rows::default();
    let mut code = Code::new(context);
    let tracks =
        windows.into_iter().map(|window| track(session, &request.warps, window, &mut code, &mut rows)).collect();
    let name = |warp: &Warp| context.warp(warp_id(*warp));
    let blocks = counted(context.launch.blocks(), "block", "blocks");
    Some(Recording {
        topic: request.topic,
        kernel: context.kernel_name(),
        launch: format!("{blocks} of {}", counted(context.launch.threads_per_block().into(), "thread", "threads")),
        warps: request.warps.iter().map(name).collect(),
        code: code.statements,
        rows: rows.texts,
        tracks,
    })
}

/// A step, and its results as far as they are known. A lane's are there to see when it takes its next step.
struct Taken {
    step: Step,
    results: Vec<[u64; WARP_SIZE]>,
    known: Mask,
}

fn track(session: &mut Session, warps: &[Warp], window: Window, code: &mut Code, rows: &mut Rows) -> Track {
    let Window { run, first_pass, numbers } = window;
    let kernel = session.context.kernel();
    let mut watch = StatementCounter::new(kernel, warps);
    let mut flights = Flights::default();
    let mut taken = Vec::<Taken>::new();
    let last = numbers.last().copied();
    let mut awaited = vec![[None::<usize>; WARP_SIZE]; warps.len()];
    let mut turns: FxHashMap<(usize, Position), [u64; WARP_SIZE]> = FxHashMap::default();
    replay(&mut session.replayer, &run.scheduling, first_pass.instructions_through(last.unwrap_or(0)), &mut |traced| {
        flights.see(kernel, traced);
        let Some(watched) = watch.see(traced) else { return };
        let Group { lanes: active, position } = traced.group;
        let is_wanted = numbers.contains(&watched.number);
        if watched.begins_statement {
            for lane in lanes(active) {
                let Some(earlier) = awaited[watched.warp][lane].take().map(|index| &mut taken[index]) else { continue };
                for (result, value) in earlier.results.iter_mut().zip(&code.operands[earlier.step.statement][1]) {
                    result[lane] = traced.registers.get(*value, lane);
                }
                earlier.known |= 1 << lane;
            }
            let turns = turns.entry((watched.warp, position)).or_default();
            if is_wanted {
                lanes(active).for_each(|lane| awaited[watched.warp][lane] = Some(taken.len()));
                let turns = rows.add(active, active, |lane| turns[lane]);
                let step = Step { number: watched.number, warp: watched.warp, turns, ..begin(traced, code, rows) };
                taken.push(Taken {
                    results: vec![[0; WARP_SIZE]; code.operands[step.statement][1].len()],
                    step,
                    known: 0,
                });
            }
            lanes(active).for_each(|lane| turns[lane] += 1);
        }
        if let Some(Taken { step, .. }) = taken.last_mut().filter(|_| is_wanted) {
            let action = session.places.action(traced, rows);
            if !matches!(action, Some(Action::Branch { .. })) {
                step.guarded |= active & !performers(kernel, traced);
            }
            step.in_flight = flights.after(traced);
            step.action = [step.action.take(), action].into_iter().flatten().max_by_key(weight);
        }
    });

    let finish = |Taken { mut step, results, known }| {
        step.values.extend(results.iter().map(|result| rows.add(step.lanes, known, |lane| result[lane])));
        let marks = first_pass.marks.iter().filter(|(number, _)| *number == step.number);
        step.marks.extend(marks.map(|(_, mark)| mark.clone()));
        step
    };
    Track {
        title: run.title,
        options: run.scheduling.options(),
        fails: run.fails,
        has_stack: run.scheduling.model.has_stack(),
        steps: taken.into_iter().map(finish).collect(),
        start: first_pass.start,
        gist: first_pass.gist,
        goes_on: first_pass.is_cut_short || last.is_some_and(|last| last + 1 < first_pass.statements),
        ending: first_pass.fault.map(|fault| format!("the kernel stops: {fault}")).or(run.ending),
    }
}

/// Of what the instructions of one statement do, the weightiest is what the statement does.
fn weight(action: &Action) -> u8 {
    match action {
        Action::Access { is_private: true, .. } => 0,
        Action::Branch { .. } => 1,
        Action::Other { .. } => 2,
        Action::Begin { .. } => 4,
        Action::Access { .. } | Action::Collective { .. } | Action::Barrier { .. } => 3,
    }
}

/// All of a step that is known before it runs.
fn begin(traced: &Traced, code: &mut Code, rows: &mut Rows) -> Step {
    let Group { lanes, position } = traced.group;
    let standing = traced.standing;
    let statement = code.index(position);
    let read = |value: &ir::Value| rows.add(lanes, lanes, |lane| traced.registers.get(*value, lane));
    let values = code.operands[statement][0].iter().map(read).collect();
    let mut entries = |groups: &[Group]| -> Vec<(Mask, usize)> {
        groups.iter().take(MAX_ENTRIES).map(|group| (group.lanes, code.index(group.position))).collect()
    };
    Step {
        statement,
        lanes,
        values,
        live: standing.live,
        held: standing.held,
        rejoining: standing.rejoining,
        blocked: standing.blocked,
        suspended: entries(&traced.suspended),
        joins: entries(&traced.joins),
        ..Step::default()
    }
}

/// The recording's table of rows.
#[derive(Default)]
pub(super) struct Rows {
    texts: Vec<String>,
    indices: FxHashMap<String, usize>,
}

impl Rows {
    /// A row for the lanes that are `wanted`, of which only the `known` have a value.
    pub fn add(&mut self, wanted: Mask, known: Mask, value: impl Fn(usize) -> u64) -> usize {
        let values: Vec<(u64, u64)> = lanes(known).map(|lane| (lane as u64, value(lane))).collect();
        let stride = match values[..] {
            [(low, first), (high, second), ..] => second.wrapping_sub(first) / (high - low),
            _ => 0,
        };
        let origin = |(lane, value): &(u64, u64)| value.wrapping_sub(stride.wrapping_mul(*lane));
        let text = match values.first().map(origin) {
            Some(first) if known == wanted && values.iter().all(|it| origin(it) == first) => {
                format!("{first:x}+{stride:x}")
            }
            _ => {
                let text = |lane| if known >> lane & 1 != 0 { format!("{:x}", value(lane)) } else { String::new() };
                (0..WARP_SIZE).map(text).collect::<Vec<_>>().join(",").trim_end_matches(',').to_owned()
            }
        };
        *self.indices.entry(text).or_insert_with_key(|text| {
            self.texts.push(text.clone());
            self.texts.len() - 1
        })
    }
}
