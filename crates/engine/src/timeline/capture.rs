//! The second replay of a run: takes down the steps of its window in full.

use ir::{NamedRegister, Pc, Reg, Type, Value};
use machine::{BlockId, Group, Mask, Position, Traced, WARP_SIZE, WarpId, lanes};
use report::recording::{Action, Recording, Register, Statement, Step, Topic, Track};
use report::{Line, counted};
use rustc_hash::FxHashMap;

use super::action::performers;
use super::request::Request;
use super::session::{Session, StatementCounter, Warp, replay};
use super::window::{Window, windows};
use checks::LaunchContext;

/// Of one statement, and of one stack.
const MAX_REGISTERS: usize = 8;
const MAX_CALLERS: usize = 3;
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
    let name = |&(block, index): &Warp| context.warp(WarpId { block: BlockId { index: block, slot: 0 }, index });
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
    let mut taken = Vec::<Taken>::new();
    let last = numbers.last().copied();
    let mut awaited = vec![[None::<usize>; WARP_SIZE]; warps.len()];
    let mut turns: FxHashMap<(usize, Position), [u64; WARP_SIZE]> = FxHashMap::default();
    replay(&mut session.replayer, &run.scheduling, first_pass.instructions_through(last.unwrap_or(0)), &mut |traced| {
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
        Action::Access { .. } | Action::Collective { .. } | Action::Barrier { .. } => 3,
    }
}

/// All of a step that is known before it runs.
fn begin(traced: &Traced, code: &mut Code, rows: &mut Rows) -> Step {
    let Group { lanes, position } = traced.group;
    let standing = traced.standing;
    let statement = code.index(position);
    let read = |value: &Value| rows.add(lanes, lanes, |lane| traced.registers.get(*value, lane));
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

/// The recording's table of statements.
struct Code<'a> {
    context: LaunchContext<'a>,
    names: FxHashMap<Reg, &'a NamedRegister>,
    indices: FxHashMap<Position, usize>,
    statements: Vec<Statement>,
    /// For each statement, what it reads and what it writes.
    operands: Vec<[Vec<Value>; 2]>,
}

impl<'a> Code<'a> {
    fn new(context: LaunchContext<'a>) -> Code<'a> {
        let names = context.kernel().register_names.iter().map(|register| (register.value.reg, register)).collect();
        Code { context, names, indices: FxHashMap::default(), statements: Vec::new(), operands: Vec::new() }
    }

    fn index(&mut self, position: Position) -> usize {
        if let Some(index) = self.indices.get(&position) {
            return *index;
        }
        let kernel = self.context.kernel();
        let site = self.context.site(position, "");
        let pcs = (position.pc.0..kernel.code.len() as u32).map(Pc);
        let instructions: Vec<_> =
            pcs.take_while(|pc| kernel.share_statement(position.pc, *pc)).map(|pc| &kernel[pc]).collect();
        let named = |regs: Vec<Reg>| {
            let registers = regs.into_iter().filter_map(|reg| self.names.get(&reg).copied());
            let mut registers: Vec<_> =
                registers.filter_map(|it| Some((place_in(&site.instruction, &it.name)?, it))).collect();
            registers.sort_by_key(|(object, _)| *object);
            registers.dedup_by_key(|(object, _)| *object);
            registers.into_iter().map(|(_, register)| register).take(MAX_REGISTERS).collect::<Vec<_>>()
        };
        let guards = instructions.iter().filter_map(|instruction| Some(instruction.guard?.predicate));
        let reads = named(instructions.iter().flat_map(|instruction| instruction.op.inputs()).chain(guards).collect());
        let writes = named(instructions.iter().flat_map(|it| it.op.outputs()).collect());

        self.operands.push([&reads, &writes].map(|registers| registers.iter().map(|it| it.value).collect()));
        let [reads, writes] = [reads, writes].map(|registers| registers.into_iter().map(describe).collect());
        let callers = site.chain.iter().filter(|frame| frame.is_users()).skip(1).take(MAX_CALLERS);
        let lines =
            [&site.frame].into_iter().chain(callers).map(|it| Line { file: it.file.clone(), line: it.line }).collect();
        self.statements.push(Statement {
            lines,
            text: site.instruction,
            label: kernel.label(position.pc),
            reads,
            writes,
        });
        *self.indices.entry(position).or_insert(self.statements.len() - 1)
    }
}

/// Where `statement` names a register. A call touches more than it names.
fn place_in(statement: &str, name: &str) -> Option<usize> {
    let mut places = statement.match_indices(name).map(|(start, _)| start);
    places.find(|start| !statement[start + name.len()..].starts_with(|next: char| next.is_ascii_digit()))
}

fn describe(NamedRegister { name, ty, .. }: &NamedRegister) -> Register {
    Register { name: name.to_string(), bits: if *ty == Type::Pred { 1 } else { ty.bits() }, is_float: ty.is_float() }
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
