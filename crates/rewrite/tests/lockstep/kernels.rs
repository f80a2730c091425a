//! Random kernels whose lanes talk through memory, among branches, loops, early returns, tables and calls.
//!
//! Each thread folds all that it learns into `%v`, and stores that at the end. Each warp has two arrays of shared memory
//! and one of global memory to itself, so only its own lanes can race.

use fastrand::Rng;

/// A block has one warp and a half, in two dimensions if the kernel reads both.
pub const SHAPES: [[u32; 3]; 2] = [[48, 1, 1], [12, 4, 1]];
/// Each thread's result, and then each warp's global array.
pub const MEMORY_BYTES: u64 = 1024;
const FUNCTIONS: usize = 3;

/// What a kernel may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// It has shuffles and votes with no mask, and branches on what it reads.
    Lockstep,
    /// Its lanes wait for each other across branches, which depend on the lane alone.
    Independent,
}

/// The source of one kernel, and of more statements for it.
pub struct Generator {
    random: Rng,
    style: Style,
    pub shape: [u32; 3],
    functions: Vec<String>,
    labels: u32,
    /// For each open loop, its number.
    loops: Vec<u32>,
    is_in_kernel: bool,
}

impl Generator {
    pub fn new(seed: u64, style: Style) -> Generator {
        let mut random = Rng::with_seed(seed);
        let shape = SHAPES[random.usize(..2)];
        let mut generator = Generator {
            random,
            style,
            shape,
            functions: Vec::new(),
            labels: 0,
            loops: Vec::new(),
            is_in_kernel: false,
        };
        for _ in 0..FUNCTIONS {
            let body = generator.block(2);
            generator.functions.push(body);
        }
        generator.is_in_kernel = true;
        generator
    }

    pub fn module(&self, body: &[String]) -> String {
        let thread = match self.shape {
            [_, 1, _] => "mov.u32 %thread, %tid.x;",
            _ => {
                "mov.u32 %thread, %tid.y; mov.u32 %t, %ntid.x; mov.u32 %u, %tid.x; mad.lo.u32 %thread, %thread, %t, %u;"
            }
        };
        let start = format!(
            ".reg .b32 %v, %t, %u, %thread, %lane, %warp, %first, %second, %base, %turns<999>;
            .reg .b64 %d, %wide, %global, %generic; .reg .pred %p;
            {thread} and.b32 %lane, %thread, 31; shr.u32 %warp, %thread, 5;
            mov.u32 %base, first; mad.lo.u32 %first, %warp, 256, %base;
            mov.u32 %second, second; mad.lo.u32 %second, %warp, 256, %second;
            cvt.u64.u32 %generic, %first; cvta.shared.u64 %generic, %generic;
            ld.param.u64 %wide, [memory]; mad.wide.u32 %global, %warp, 256, %wide;"
        );
        let function = |(number, body): (usize, &String)| {
            format!(
                ".func (.param .b32 result) f{number}(.param .b32 value, .param .b64 memory) {{
                {start} ld.param.b32 %v, [value];\n{body}\nEND: st.param.b32 [result], %v; ret; }}\n"
            )
        };
        let functions = String::from_iter(self.functions.iter().enumerate().map(function));
        let body = body.join("\n");
        format!(
            ".version 8.0\n.target sm_80\n.address_size 64
            .shared .align 4 .b32 first[128]; .shared .align 4 .b32 second[128];\n{functions}
            .entry random(.param .u64 memory) {{ {start}
            mad.lo.u32 %v, %thread, 2654435761, 7;
            {{ .reg .b32 a, b; mad.lo.u32 a, %lane, 4, %first; mad.lo.u32 b, %lane, 4, %second;
            st.shared.u32 [a], %v; st.shared.u32 [a+128], %v; st.shared.u32 [b], %v; st.shared.u32 [b+128], %v; }}
            bar.sync 0;\n{body}
            END: mad.wide.u32 %d, %thread, 4, %wide; st.global.u32 [%d], %v;
            GONE: ret; }}"
        )
    }

    pub fn statement(&mut self, depth: u32) -> String {
        let fold = "mad.lo.u32 %v, %v, 31, %t; shr.u32 %t, %v, 7; xor.b32 %v, %v, %t;";
        let is_lockstep = self.style == Style::Lockstep;
        self.labels += 1;
        let name = self.labels;
        match self.random.u32(if depth == 0 { 0..13 } else { 0..22 }) {
            0..4 => self.access(|space, address| format!("ld{space}.u32 %t, [{address}]; {fold}")),
            4..7 => self.access(|space, address| format!("st{space}.u32 [{address}], %v;")),
            7 => self.access(|space, address| format!("red{space}.add.u32 [{address}], %v;")),
            8 | 9 if !is_lockstep => match self.random.u32(..3) {
                0 => "and.b32 %t, %lane, 24; shl.b32 %t, 255, %t; bar.warp.sync %t;".into(),
                1 => format!("{} vote.sync.ballot.b32 %t, %p, -1; {fold}", self.condition()),
                _ => "bar.warp.sync -1;".into(),
            },
            8 => match self.random.u32(..4) {
                0 => format!("activemask.b32 %t; {fold}"),
                1 => format!("shfl.bfly.b32 %t, %v, {}, 31; {fold}", 1 << self.random.u32(..4)),
                2 => format!("mov.u32 %t, 0; {} @%p vote.ballot.b32 %t, %p; {fold}", self.condition()),
                _ => format!("{} vote.ballot.b32 %t, %p; {fold}", self.condition()),
            },
            9 => ["activemask.b32 %t; bar.warp.sync %t;", "bar.warp.sync -1;"][self.random.usize(..2)].into(),
            10 => self.jump(),
            11 | 12 => self.call(),
            13..16 => format!("{} @%p bra A{name};\n{}\nA{name}:", self.condition(), self.block(depth - 1)),
            16 | 17 => {
                let (condition, one, other) = (self.condition(), self.block(depth - 1), self.block(depth - 1));
                format!("{condition} @!%p bra B{name};\n{one}\nbra.uni A{name}; B{name}:\n{other}\nA{name}:")
            }
            18..21 => {
                let turns = format!("%turns{}", self.loops.len());
                let count = self.selector();
                self.loops.push(name);
                let body = self.block(depth - 1);
                self.loops.pop();
                format!(
                    "{count} and.b32 {turns}, %u, 3; TOP{name}:\n{body}
                    NEXT{name}: sub.s32 {turns}, {turns}, 1; setp.gt.s32 %p, {turns}, 0; @%p bra TOP{name}; OUT{name}:"
                )
            }
            _ => {
                let (selector, one, other) = (self.selector(), self.block(depth - 1), self.block(depth - 1));
                format!(
                    "{selector} rem.u32 %u, %u, 3; TABLE{name}: .branchtargets B{name}, C{name}, A{name};
                    brx.idx %u, TABLE{name}; B{name}:\n{one}\nbra.uni A{name}; C{name}:\n{other}\nA{name}:"
                )
            }
        }
    }

    fn block(&mut self, depth: u32) -> String {
        Vec::from_iter((0..self.random.u32(1..4)).map(|_| self.statement(depth))).join("\n")
    }

    /// Leaves a number in `%u`.
    fn selector(&mut self) -> String {
        let shift = self.random.u32(..5);
        match self.random.u32(..5) {
            0 => format!("mov.u32 %u, {shift};"),
            1 => format!("add.u32 %u, %warp, {shift};"),
            2 | 3 if self.style == Style::Lockstep => format!("shr.u32 %u, %v, {shift};"),
            _ => format!("shr.u32 %u, %lane, {shift};"),
        }
    }

    fn condition(&mut self) -> String {
        format!("{} and.b32 %u, %u, {}; setp.eq.u32 %p, %u, 1;", self.selector(), [1, 3, 7][self.random.usize(..3)])
    }

    fn jump(&mut self) -> String {
        let jump = match (self.random.choice(self.loops.clone()), self.random.u32(..6)) {
            (Some(name), 0 | 1) => format!("bra OUT{name}"),
            (Some(name), 2 | 3) => format!("bra NEXT{name}"),
            (_, 0 | 4) if self.is_in_kernel => "bra GONE".into(),
            (_, 1) => "exit".into(),
            _ => "bra END".into(),
        };
        format!("{} @%p {jump};", self.condition())
    }

    fn call(&mut self) -> String {
        let known = self.functions.len();
        if known == 0 {
            return String::new();
        }
        let [one, other] = [(); 2].map(|()| self.random.usize(..known));
        let (choice, callee) = match self.is_in_kernel && self.style == Style::Lockstep && self.random.u32(..4) == 0 {
            true => {
                let choice = format!("{} mov.u64 %d, f{one}; @%p mov.u64 %d, f{other};", self.condition());
                (
                    choice + " kind: .callprototype (.param .b32 _) _ (.param .b32 _, .param .b64 _);",
                    "%d, (a, b), kind".into(),
                )
            }
            false => (String::new(), format!("f{one}, (a, b)")),
        };
        format!(
            "{{ {choice} .param .b32 a; st.param.b32 [a], %v; .param .b64 b; st.param.b64 [b], %wide; .param .b32 r;
            call (r), {callee}; ld.param.b32 %v, [r]; }}"
        )
    }

    /// No two lanes have one address. Its registers are its own, so that the analysis can follow it.
    fn access(&mut self, instruction: impl Fn(&str, &str) -> String) -> String {
        let distance = self.random.u32(..32);
        let index = match self.random.u32(..5) {
            0 => format!("xor.b32 i, %lane, {distance};"),
            1 => format!("add.u32 i, %lane, {};", distance % 3),
            2 => format!("mad.lo.u32 i, %lane, 2, {};", distance % 2),
            3 => "add.u32 i, %lane, 32;".into(),
            _ => "mov.u32 i, %lane;".into(),
        };
        let (address, access) = match self.random.u32(..6) {
            0 => ("mad.wide.u32 d, i, 4, %global;", instruction(".global", "d+512")),
            1 => ("mad.wide.u32 d, i, 4, %generic;", instruction("", "d")),
            2 => ("mad.lo.u32 a, i, 4, %second;", instruction(".shared", "a")),
            _ => ("mad.lo.u32 a, i, 4, %first;", instruction(".shared", "a")),
        };
        format!("{{ .reg .b32 i, a; .reg .b64 d; {index} {address} {access} }}")
    }
}
