//! Random kernels with divergent control flow, whose results no schedule can change.
//!
//! Every collective names exactly the lanes that come to it, give or take those that have exited, which are excused.
//! Where a jump could take lanes away unseen there are no collectives. Barriers stand only where the whole block goes.

use std::fmt::Write;

use super::Kernel;
use crate::inputs::Random;

const BLOCKS: u32 = 2;
const MAX_THREADS: u32 = 128;
/// The words that a thread computes on, `v0` to `v3`. The array holds the atomics' cells, and then these.
const VALUES: u64 = 4;
const CELL_BYTES: u32 = 128;
const ATOMICS: [&str; 4] = ["add.u32", "xor.b32", "max.s32", "min.u32"];
/// Functions 0 and 1 have no collectives, 2 and 3 do, and 4 has none and takes its arguments in registers.
const FUNCTIONS: u64 = 5;
const IN_REGISTERS: u64 = 4;

/// What may stand at some place in the code.
#[derive(Clone, Default)]
struct Context {
    depth: u32,
    /// The register that names the lanes which come here, if that is known.
    mask: Option<String>,
    whole_block: bool,
    /// The labels that any lane may jump to.
    targets: Vec<String>,
}

impl Context {
    fn inner(&self, mask: Option<String>) -> Context {
        Context { depth: self.depth + 1, mask, whole_block: false, targets: self.targets.clone() }
    }
}

struct Writer {
    random: Random,
    text: String,
    names: u32,
    threads: u32,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        writeln!($writer.text, "{line}").unwrap()
    }};
}

pub fn kernel(seed: u64) -> Kernel {
    let mut random = Random(seed << 32);
    let threads = random.pick(&[32, 45, 64, 80, MAX_THREADS]);
    let words = (CELL_BYTES + BLOCKS * threads * 4 * VALUES as u32) / 8;
    let memory = (0..words).flat_map(|_| random.next().to_le_bytes()).collect();
    let mut writer = Writer { random, text: String::new(), names: 0, threads };
    writer.module();
    Kernel { ptx: writer.text, blocks: BLOCKS, threads, memory }
}

impl Writer {
    fn module(&mut self) {
        emit!(self, ".version 8.8\n.target sm_90\n.address_size 64");
        emit!(self, ".shared .b32 slots[{MAX_THREADS}]; .shared .b32 cells[{}];", CELL_BYTES / 4);
        (0..FUNCTIONS).for_each(|index| emit!(self, "{};", signature(index, &format!("f{index}"))));
        (0..FUNCTIONS).for_each(|index| self.function(index));

        emit!(self, ".visible .entry form(.param .u64 argument) {{");
        self.registers();
        emit!(self, "ld.param.u64 array, [argument]; mov.u32 fuel, 2;");
        self.find_values();
        emit!(self, "ld.v4.b32 {{v0, v1, v2, v3}}, [w+{CELL_BYTES}]; st.shared.b32 [slot], v0;");
        emit!(
            self,
            "setp.lt.u32 p, thread, 32; mov.u32 t, cells; mad.lo.u32 t, thread, 4, t; @p st.shared.b32 [t], v1;"
        );
        self.local_array();
        emit!(self, "bar.sync 0; mov.u32 lanes, -1;");
        self.block(&Context { mask: Some("lanes".into()), whole_block: true, ..Context::default() }, 14);
        emit!(self, "bar.sync 0; mov.u32 t, cells; mad.lo.u32 t, lane, 4, t; ld.shared.b32 t, [t]; add.u32 v0, v0, t;");
        self.exit();
        emit!(self, "}}");
    }

    fn function(&mut self, index: u64) {
        emit!(self, "{} {{", signature(index, &format!("f{index}")));
        self.registers();
        for (name, ty) in ARGUMENTS {
            match index {
                IN_REGISTERS => emit!(self, "mov.{ty} {name}, in_{name};"),
                _ => emit!(self, "ld.param.{ty} {name}, [in_{name}];"),
            }
        }
        emit!(self, "add.u32 v2, v0, thread; xor.b32 v3, v1, {};", self.random.below(1 << 32));
        self.local_array();
        let end = self.name("L");
        if matches!(index, 2 | 3) {
            let context = Context { depth: 2, mask: Some("lanes".into()), ..Context::default() };
            self.leave_early(&context, &end);
            self.block(&context, 3);
        } else {
            self.block(&Context { depth: 2, targets: vec![end.clone()], ..Context::default() }, 4);
        }
        emit!(self, "{end}: mad.lo.u32 t, v0, 31, v1; mad.lo.u32 t, t, 31, v2; mad.lo.u32 t, t, 31, v3;");
        emit!(self, "{} ret; }}", if index == IN_REGISTERS { "mov.b32 out, t;" } else { "st.param.b32 [out], t;" });
    }

    fn registers(&mut self) {
        emit!(self, ".reg .b32 v<{VALUES}>, t, u, live, lanes, fuel, thread, lane, slot;");
        emit!(self, ".reg .b64 w, x, array, own; .reg .pred p, q;");
        emit!(
            self,
            "mov.u32 thread, %tid.x; mov.u32 lane, %laneid; mov.u32 slot, slots; mad.lo.u32 slot, thread, 4, slot;"
        );
    }

    /// Points `own` at eight words of local memory.
    fn local_array(&mut self) {
        if self.random.below(3) == 0 {
            emit!(self, "and.b32 t, v0, 24; add.u32 t, t, 32; cvt.u64.u32 w, t; alloca.u64 own, w, 16;");
        } else {
            emit!(self, ".local .align 16 .b32 words[8]; mov.u64 own, words;");
        }
        emit!(self, "st.local.v4.b32 [own], {{v0, v1, v2, v3}}; st.local.v4.b32 [own+16], {{v3, v2, v1, v0}};");
    }

    fn find_values(&mut self) {
        emit!(self, "mov.u32 t, %ctaid.x; mad.lo.u32 t, t, {}, thread; mad.wide.u32 w, t, 16, array;", self.threads);
    }

    fn exit(&mut self) {
        self.find_values();
        emit!(self, "st.v4.b32 [w+{CELL_BYTES}], {{v0, v1, v2, v3}}; exit;");
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}_{}", self.names)
    }

    fn register(&mut self) -> String {
        let name = self.name("r");
        emit!(self, ".reg .b32 {name};");
        name
    }

    fn value(&mut self) -> String {
        format!("v{}", self.random.below(VALUES))
    }

    /// Folds `t` into a value, which loses nothing of either.
    fn keep(&mut self) {
        let value = self.value();
        emit!(self, "shf.l.wrap.b32 {value}, {value}, {value}, 7; mad.lo.u32 {value}, {value}, 0x9e3779b1, t;");
    }

    /// Sets `p`, by data or by position, in about one lane of `odds`, a power of two.
    fn condition(&mut self, odds: u64) {
        let value = self.value();
        let source = self.random.pick(&[&*value, &value, "thread"]);
        let shift = self.random.below(6);
        emit!(self, "shr.u32 t, {source}, {shift}; and.b32 t, t, {};", odds - 1);
        emit!(self, "setp.eq.u32 p, t, {};", self.random.below(odds));
    }

    /// The context of the lanes for which `predicate` holds.
    fn those(&mut self, context: &Context, predicate: &str) -> Context {
        let mask = context.mask.as_ref().map(|mask| {
            let part = self.register();
            emit!(self, "vote.sync.ballot.b32 {part}, {predicate}, {mask}; and.b32 {part}, {part}, {mask};");
            part
        });
        context.inner(mask)
    }

    fn block(&mut self, context: &Context, most: u64) {
        for _ in 0..=most / 2 + self.random.below(most.div_ceil(2)) {
            self.statement(context);
        }
    }

    fn statement(&mut self, context: &Context) {
        let nests = context.depth < 4 && self.random.below(u64::from(context.depth) + 2) < 2;
        match (self.random.below(16), &context.mask) {
            (0..=2, _) if nests => self.branch(context),
            (3 | 4, _) if nests => self.repeat(context),
            (5, _) if nests => self.switch(context),
            (6, Some(_)) if nests => {
                let end = self.name("L");
                self.block(&Context { targets: vec![end.clone()], ..context.inner(None) }, 4);
                emit!(self, "{end}:");
            }
            (7, _) => self.call(context),
            (8 | 9, _) if context.whole_block => self.barrier(context),
            (8, _) if self.random.below(3) == 0 => {
                let stay = self.name("L");
                self.condition(16);
                emit!(self, "@!p bra {stay};");
                self.exit();
                emit!(self, "{stay}:");
            }
            (9..=12, Some(mask)) => self.collective(mask),
            (9..=11, None) => {
                self.condition(4);
                emit!(self, "@p bra {};", context.targets[self.random.below(context.targets.len() as u64) as usize]);
            }
            (0 | 13 | 14, _) => self.access(),
            _ => self.arithmetic(),
        }
    }

    fn arithmetic(&mut self) {
        let operation = self.random.pick(&["add.u32", "xor.b32", "mul.hi.u32", "min.s32", "sub.u32"]);
        self.condition(2);
        let guard = self.random.pick(&["", "@p", "@!p"]);
        emit!(self, "{guard} {operation} t, {}, {};", self.value(), self.value());
        self.keep();
    }

    fn access(&mut self) {
        let index = self.value();
        let value = self.value();
        let guard = self.random.pick(&["", "@p"]);
        self.condition(2);
        emit!(self, "shr.u32 u, {index}, 29; mad.wide.u32 w, u, 4, own;");
        let which = self.random.below(4) as usize;
        let atomic = ATOMICS[which];
        let cell = 32 * which;
        match self.random.below(5) {
            0 => emit!(self, "{guard} st.local.b32 [w], {value}; ld.local.b32 t, [own+12];"),
            1 => emit!(self, "{guard} ld.local.s8 t, [w+1]; st.local.b16 [w+2], {value};"),
            2 => {
                emit!(self, "cvta.local.u64 w, w; cvt.u64.u32 x, slot; cvta.shared.u64 x, x; selp.b64 w, w, x, p;");
                emit!(self, "ld.b32 t, [w]; st.b32 [w], {value};");
            }
            3 => emit!(self, "mad.wide.u32 w, u, 4, array; {guard} atom.{atomic} u, [w+{cell}], {value};"),
            _ => emit!(
                self,
                "mov.u32 live, cells; mad.lo.u32 u, u, 4, live; {guard} red.shared.{atomic} [u+{cell}], {value};"
            ),
        }
        self.keep();
    }

    fn branch(&mut self, context: &Context) {
        let otherwise = self.name("L");
        let end = self.name("L");
        let odds = self.random.pick(&[2, 2, 4, 32]);
        self.condition(odds);
        let sides = [self.those(context, "p"), self.those(context, "!p")];
        emit!(self, "@!p bra {otherwise};");
        self.block(&sides[0], 3);
        emit!(self, "bra {end}; {otherwise}:");
        if self.random.below(3) > 0 {
            self.block(&sides[1], 3);
        }
        emit!(self, "{end}:");
    }

    fn switch(&mut self, context: &Context) {
        let table = self.name("L");
        let end = self.name("L");
        let cases = [(); 3].map(|()| self.name("L"));
        emit!(self, "rem.u32 u, {}, 3;", self.value());
        let contexts = [0, 1, 2].map(|case| {
            emit!(self, "setp.eq.u32 p, u, {case};");
            self.those(context, "p")
        });
        emit!(self, "{table}: .branchtargets {}; brx.idx u, {table};", cases.join(", "));
        for (case, context) in cases.iter().zip(&contexts) {
            emit!(self, "{case}:");
            self.block(context, 2);
            if context.mask.is_some() || self.random.below(2) == 0 {
                emit!(self, "bra {end};");
            }
        }
        emit!(self, "{end}:");
    }

    /// A loop of up to three turns, with a `break` and a `continue`.
    fn repeat(&mut self, context: &Context) {
        let top = self.name("L");
        let end = self.name("L");
        let turns = self.register();
        emit!(self, "shr.u32 {turns}, {}, 30;", self.value());
        let looping = context.mask.as_ref().map(|mask| {
            let looping = self.register();
            emit!(self, "mov.b32 {looping}, {mask};");
            looping
        });
        emit!(self, "{top}: setp.gt.s32 p, {turns}, 0; sub.s32 {turns}, {turns}, 1;");
        let mut body = self.those(&context.inner(looping.clone()), "p");
        body.depth -= 1;
        emit!(self, "@!p bra {end};");
        match (looping, &body.mask) {
            (Some(looping), Some(mask)) => {
                self.leave_early(&body, &end);
                emit!(self, "mov.b32 {looping}, {mask};");
                self.leave_early(&body, &top);
            }
            _ => body.targets.extend([top.clone(), end.clone()]),
        }
        self.block(&body, 3);
        emit!(self, "bra {top}; {end}:");
    }

    /// Perhaps sends some lanes to `target`, and takes them out of the context's mask.
    fn leave_early(&mut self, context: &Context, target: &str) {
        if self.random.below(2) == 0 {
            return;
        }
        let stay = self.name("L");
        let mask = context.mask.as_ref().expect("the lanes here are known");
        self.statement(context);
        self.condition(4);
        let leavers = self.those(context, "p");
        emit!(self, "@!p bra {stay};");
        self.statement(&leavers);
        emit!(self, "bra {target}; {stay}: xor.b32 {mask}, {mask}, {};", leavers.mask.as_ref().expect("so are these"));
    }

    /// Any function may call any other, or itself, until the fuel runs out.
    fn call(&mut self, context: &Context) {
        let callee = if context.mask.is_some() { self.random.below(FUNCTIONS) } else { self.random.pick(&[0, 1, 4]) };
        let skip = self.name("L");
        let is_indirect = callee != IN_REGISTERS && self.random.below(2) == 0;
        emit!(self, "setp.eq.u32 p, fuel, 0; @p bra {skip};");
        self.condition(2);
        let callers = self.those(context, "p");
        emit!(self, "sub.u32 u, fuel, 1;");
        let mask = callers.mask.clone().unwrap_or("0".into());
        let mut given = [self.value(), self.value(), mask, "u".into(), "array".into()];
        if callee == IN_REGISTERS {
            emit!(self, "@p call (t), f{callee}, ({});", given.join(", "));
        } else {
            emit!(self, "@!p bra {skip};");
            let (target, prototype) = if is_indirect {
                // Each lane chooses its target, whose mask must name only the lanes that choose the same.
                emit!(self, "and.b32 t, {}, 16; setp.eq.u32 p, t, 0;", given[0]);
                if let Some(alike) = self.those(&callers, "p").mask {
                    emit!(self, "@!p xor.b32 {alike}, {alike}, {};", given[2]);
                    given[2] = alike;
                }
                let prototype = self.name("L");
                emit!(self, "mov.u64 w, f{callee}; mov.u64 x, f{}; selp.b64 w, w, x, p;", callee ^ 1);
                emit!(self, "{prototype}: {};", signature(0, "_").replace(".func", ".callprototype"));
                ("w".into(), format!(", {prototype}"))
            } else {
                (format!("f{callee}"), String::new())
            };
            // The ISA allows nothing between these stores and the call.
            emit!(self, "{{ .param .b32 result;");
            for ((name, ty), value) in ARGUMENTS.iter().zip(given) {
                emit!(self, ".param .{ty} to_{name}; st.param.{ty} [to_{name}], {value};");
            }
            let arguments = ARGUMENTS.map(|(name, _)| format!("to_{name}")).join(", ");
            emit!(self, "call (result), {target}, ({arguments}){prototype}; ld.param.b32 t, [result]; }}");
        }
        self.keep();
        emit!(self, "{skip}:");
    }

    fn collective(&mut self, mask: &str) {
        let value = self.value();
        let other = self.value();
        // `live` is who is really here, and `u` one of them.
        emit!(self, "setp.eq.u32 q, lane, lane; vote.sync.ballot.b32 live, q, {mask}; and.b32 live, live, {mask};");
        emit!(
            self,
            "shr.u32 u, {other}, 27; shr.u32 t, live, u; and.b32 t, t, 1; setp.eq.u32 q, t, 1; selp.b32 u, u, lane, q;"
        );
        self.condition(2);
        match self.random.below(7) {
            0 => emit!(self, "shfl.sync.idx.b32 t, {value}, u, 31, {mask};"),
            1 => {
                let (mode, clamp) = self.random.pick(&[("up", 0), ("up", 0x1800), ("down", 0x101f), ("bfly", 31)]);
                let shuffle = format!("shfl.sync.{mode}.b32");
                let route = format!("{}, {clamp}, {mask}", 1 + self.random.below(7));
                // Where the source lane is not here, the value read is undefined and must be dropped.
                let source = match mode {
                    "up" => "sub.u32",
                    "down" => "add.u32",
                    _ => "xor.b32",
                };
                emit!(self, "{shuffle} t|q, {value}, {route}; {source} u, lane, {};", &route[..1]);
                emit!(self, "selp.b32 u, u, lane, q; shr.u32 u, live, u; and.b32 u, u, 1; setp.eq.u32 q, u, 1;");
                emit!(self, "selp.b32 t, t, 0, q;");
            }
            2 => emit!(
                self,
                "vote.sync.{}.pred q, p, {mask}; selp.b32 t, 1, 2, q;",
                self.random.pick(&["all", "any", "uni"])
            ),
            3 => emit!(self, "and.b32 t, {value}, 3; match.any.sync.b32 t, t, {mask};"),
            4 => emit!(self, "redux.sync.{} t, {value}, {mask};", self.random.pick(&ATOMICS)),
            5 => emit!(self, "mov.b32 t, live;"),
            _ => {
                emit!(self, "st.shared.b32 [slot], {value}; bar.warp.sync {mask}; sub.u32 u, u, lane;");
                emit!(self, "mad.lo.u32 u, u, 4, slot; ld.shared.b32 t, [u]; bar.warp.sync {mask};");
            }
        }
        self.keep();
    }

    fn barrier(&mut self, context: &Context) {
        let value = self.value();
        let barrier = self.random.pick(&["bar", "barrier"]);
        match self.random.below(4) {
            0 if context.depth < 2 => {
                let top = self.name("L");
                let turns = self.register();
                emit!(self, "mov.u32 {turns}, %ctaid.x; {top}:");
                self.block(&Context { depth: context.depth + 1, ..context.clone() }, 4);
                emit!(self, "{barrier}.sync 0; add.u32 {turns}, {turns}, 1; setp.lt.u32 p, {turns}, 3; @p bra {top};");
                return;
            }
            1 => {
                self.condition(2);
                emit!(self, "{barrier}.red.popc.u32 t, 0, p;");
            }
            _ => {
                emit!(self, "st.shared.b32 [slot], {value}; {barrier}.sync 0; rem.u32 u, {value}, {};", self.threads);
                emit!(self, "mov.u32 t, slots; mad.lo.u32 u, u, 4, t; ld.shared.b32 t, [u]; {barrier}.sync 0;");
            }
        }
        self.keep();
    }
}

const ARGUMENTS: [(&str, &str); 5] =
    [("v0", "b32"), ("v1", "b32"), ("lanes", "b32"), ("fuel", "b32"), ("array", "b64")];

fn signature(function: u64, name: &str) -> String {
    let space = if function == IN_REGISTERS { "reg" } else { "param" };
    let arguments = ARGUMENTS.map(|(name, ty)| format!(".{space} .{ty} in_{name}"));
    format!(".func (.{space} .b32 out) {name} ({})", arguments.join(", "))
}
