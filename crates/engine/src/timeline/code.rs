//! The statements that a recording's steps refer to, with their lines and their registers.

use checks::LaunchContext;
use ir::{CollectiveKind, NamedRegister, Op, Pc, Reg, Type, Value};
use machine::Position;
use report::Line;
use report::recording::{Number, Register, Statement};
use rustc_hash::FxHashMap;

use crate::value_types::ValueTypes;

/// Of one statement.
const MAX_REGISTERS: usize = 8;
const MAX_CALLERS: usize = 3;
/// How far a shuffled word is followed back.
const MAX_COPIES: usize = 4;

/// The recording's table of statements.
pub(super) struct Code<'a> {
    context: LaunchContext<'a>,
    names: FxHashMap<Reg, &'a NamedRegister>,
    types: ValueTypes<'a>,
    indices: FxHashMap<Position, usize>,
    pub statements: Vec<Statement>,
    /// For each statement, what it reads and what it writes.
    pub operands: Vec<[Vec<Value>; 2]>,
}

impl<'a> Code<'a> {
    pub fn new(context: LaunchContext<'a>) -> Code<'a> {
        let names = context.kernel().register_names.iter().map(|register| (register.value.reg, register)).collect();
        let types = ValueTypes::of(context.kernel());
        Code { context, names, types, indices: FxHashMap::default(), statements: Vec::new(), operands: Vec::new() }
    }

    pub fn index(&mut self, position: Position) -> usize {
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
        let mut reads =
            named(instructions.iter().flat_map(|instruction| instruction.op.inputs()).chain(guards).collect());
        let writes = named(instructions.iter().flat_map(|it| it.op.outputs()).collect());
        let whole = instructions.iter().find_map(|instruction| self.shuffled_whole(&instruction.op));
        reads.extend(whole);

        self.operands.push([&reads, &writes].map(|registers| registers.iter().map(|it| it.value).collect()));
        let describe = |register: &NamedRegister| Register {
            name: register.name.to_string(),
            bits: if register.ty == Type::Pred { 1 } else { register.ty.bits() },
            holds: self.types.get(register.value.reg).and_then(number),
            is_whole: whole.is_some_and(|whole| whole.value == register.value),
        };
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

    /// A 64-bit value is shuffled in two halves, which say little by themselves.
    fn shuffled_whole(&self, op: &Op) -> Option<&'a NamedRegister> {
        let Op::Collective(ir::Collective { kind: CollectiveKind::Shuffle(_), value, .. }) = op else { return None };
        let copies = std::iter::successors(value.map(|value| value.reg), |reg| self.types.original(*reg));
        let starts = copies.take(MAX_COPIES).flat_map(|word| [word, Reg(word.0.wrapping_sub(1))]);
        starts.filter_map(|reg| self.names.get(&reg).copied()).find(|register| register.value.wide)
    }
}

/// Where `statement` names a register. A call touches more than it names.
fn place_in(statement: &str, name: &str) -> Option<usize> {
    let mut places = statement.match_indices(name).map(|(start, _)| start);
    places.find(|start| !statement[start + name.len()..].starts_with(|next: char| next.is_ascii_digit()))
}

fn number(ty: Type) -> Option<Number> {
    match ty {
        Type::F16 => Some(Number::F16),
        Type::Bf16 => Some(Number::Bf16),
        Type::F32 | Type::Tf32 => Some(Number::F32),
        Type::F64 => Some(Number::F64),
        _ if ty.is_float() => None,
        _ => Some(if ty.is_signed() { Number::Signed } else { Number::Unsigned }),
    }
}
