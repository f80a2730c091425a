//! Random statements of PTX, with the arithmetic, branches and accesses that gangs treat in ways of their own.

use fastrand::Rng;

/// Each block has so much global memory of its own, and before those comes as much that all share.
pub const BYTES_PER_BLOCK: u32 = 16 << 10;
const DATA_BYTES: u32 = 4096;
const REGISTERS: u32 = 6;

pub fn module(body: &[String]) -> String {
    let save = |index| format!("st.global.u32 [at+{}], r{index};", DATA_BYTES + 2048 * index);
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64
.func (.param .b32 result) mix(.param .b32 input) {{
.reg .b32 v; .reg .pred q;
ld.param.b32 v, [input]; and.b32 v, v, 1023; setp.lt.u32 q, v, 100; @q bra small;
mad.lo.u32 v, v, 3, 1; st.param.b32 [result], v; ret;
small: shl.b32 v, v, 2; st.param.b32 [result], v; ret;
}}
.visible .entry random(.param .u64 memory) {{
.reg .b32 r<{REGISTERS}>, thread, lane, block, tile, x, y, z, spare; .reg .b64 common, own, frame, at, w, v; .reg .pred p; .reg .f32 f;
.shared .align 16 .b8 scratch[{DATA_BYTES}];
.local .align 16 .b8 stack[16];
mov.u32 x, %tid.z; mov.u32 y, %ntid.y; mov.u32 z, %tid.y; mad.lo.u32 x, x, y, z;
mov.u32 y, %ntid.x; mov.u32 z, %tid.x; mad.lo.u32 thread, x, y, z;
mov.u32 lane, %laneid; mov.u32 block, %ctaid.x; mov.u32 tile, scratch; mov.u64 frame, stack;
ld.param.u64 common, [memory]; add.u32 x, block, 1; mad.wide.u32 own, x, {BYTES_PER_BLOCK}, common;
mov.u32 r0, thread; mad.lo.u32 r1, block, 256, thread; mov.u32 r2, block; mov.u32 r3, %tid.x; mov.u32 r4, 7; mul.lo.u32 r5, r1, r1;

mov.u32 x, thread; setp.ge.u32 p, thread, 32; @p bra filled;
more: mad.lo.u32 y, x, 4, tile; st.shared.u32 [y], x; add.u32 x, x, 32; setp.lt.u32 p, x, 768; @p bra more;
filled: bar.sync 0; st.local.v2.u32 [frame], {{r0, r4}}; st.local.u32 [frame+8], r5;
{}
mad.wide.u32 at, thread, 4, own; {}
ret;
}}",
        body.join("\n"),
        (0..REGISTERS).map(save).collect::<String>()
    )
}

/// Makes random statements, and keeps their labels apart.
pub struct Generator {
    random: Rng,
    labels: u32,
}

impl Generator {
    pub fn new(random: Rng) -> Generator {
        Generator { random, labels: 0 }
    }

    /// `depth` counts the branches and loops around it.
    pub fn statement(&mut self, depth: u32) -> String {
        match self.random.u32(..if depth < 2 { 26 } else { 21 }) {
            0..6 => self.arithmetic(),
            6..8 => self.wide_arithmetic(),
            8..13 => self.access(),
            13 => self.atomic(),
            14 => self.collective(),
            15 => self.on_stack(),
            16 if self.random.bool() => self.matrix(),
            16 => self.copy(),
            17 => format!("{} @p add.u32 {}, {}, 5;", self.condition(), self.register(), self.register()),
            18..21 if depth > 0 && self.random.u32(..4) > 0 => self.arithmetic(),
            18..21 => self.barrier(),
            21..23 => self.branch(depth),
            23..25 => self.repeat(depth),
            _ => format!("{} setp.gt.and.u32 p, thread, {}, p; @p exit;", self.condition(), self.random.u32(20..300)),
        }
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn register(&mut self) -> String {
        format!("r{}", self.random.u32(..REGISTERS))
    }

    fn source(&mut self) -> String {
        if self.random.u32(..3) == 0 { self.pick(&["thread", "lane", "block"]).into() } else { self.register() }
    }

    fn operand(&mut self) -> String {
        let constants =
            ["0", "1", "2", "3", "4", "5", "15", "16", "31", "33", "100", "255", "256", "2047", "-1", "-16", "-300"];
        match self.random.u32(..8) {
            0..2 => self.source(),
            2 => self.pick(&["0x7fffff80", "0x80000000", "0xffffff80", "2654435761"]).into(),
            _ => self.pick(&constants).into(),
        }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("label{}", self.labels)
    }

    /// Sets `p`.
    fn condition(&mut self) -> String {
        let comparison = self.pick(&["lt", "le", "eq", "ne", "gt", "ge"]);
        let ty = self.pick(&["u32", "s32"]);
        let mask = self.pick(&["-1", "-1", "1", "31", "32", "255"]);
        format!("and.b32 x, {}, {mask}; setp.{comparison}.{ty} p, x, {};", self.source(), self.operand())
    }

    fn arithmetic(&mut self) -> String {
        let to = self.register();
        let a = self.source();
        let b = self.operand();
        let sign = self.pick(&["u32", "s32"]);
        match self.random.u32(..10) {
            0..4 => {
                let operation = self.pick(&["add", "sub", "mul.lo", "mul.hi", "shr", "div", "rem", "min", "max"]);
                format!("{operation}.{sign} {to}, {a}, {b};")
            }
            4..6 => format!("{}.b32 {to}, {a}, {b};", self.pick(&["and", "or", "xor", "shl"])),
            6 => format!("mad.lo.s32 {to}, {a}, {b}, {};", self.source()),
            7 => format!("{} selp.b32 {to}, {a}, {b}, p;", self.condition()),
            8 => format!("{} {to}, {a};", self.pick(&["not.b32", "neg.s32", "mov.b32", "popc.b32"])),
            _ => format!("cvt.rn.f32.{sign} f, {a}; fma.rn.f32 f, f, 0f3FC00000, 0f3F800000; cvt.rzi.s32.f32 {to}, f;"),
        }
    }

    fn wide_arithmetic(&mut self) -> String {
        let sign = self.pick(&["u", "s"]);
        let start = format!(
            "mul.wide.{sign}32 w, {}, {}; cvt.{sign}64.{sign}32 v, {};",
            self.source(),
            self.operand(),
            self.source()
        );
        let other = self.pick(&["v", "v", "4", "-8", "0xffffff00", "0x100000000"]);
        let step = match self.random.u32(..6) {
            0..3 => format!("{}.{sign}64 w, w, {other};", self.pick(&["add", "sub", "mul.lo"])),
            3 => format!("{}.b64 w, w, {other};", self.pick(&["and", "or", "xor"])),
            4 => format!(
                "{} w, w, {};",
                self.pick(&["shl.b64", "shr.u64", "shr.s64"]),
                self.pick(&["0", "2", "31", "33"])
            ),
            _ => format!("setp.{}.{sign}64 p, w, {other}; selp.b64 w, w, v, p;", self.pick(&["lt", "eq", "ge"])),
        };
        format!("{start} {step} mov.b64 {{x, y}}, w; mad.lo.u32 {}, y, 3, x;", self.register())
    }

    /// Puts an address in `at`, or for shared memory perhaps in `x`. Returns the code, the space and the operand.
    fn address(&mut self, size: u32) -> (String, &'static str, &'static str) {
        let index = if self.random.bool() { "thread".into() } else { self.source() };
        let stride = self.pick(&["1", "1", "1", "2", "3", "-1", "0"]);
        let start = self.pick(&["0", "0", "0", "1", "32", "300"]);
        let offset = format!("mad.lo.s32 x, {index}, {stride}, {start}; mul.lo.s32 x, x, {size};");
        let wrap = format!("and.b32 x, x, {};", [2047, 2047, 4095, 4095, u32::MAX][self.random.usize(..5)]);
        let (base, space, operand) = match self.random.u32(..8) {
            0..3 => ("add.u32 x, x, tile;", ".shared", "[x]"),
            3 => ("add.u32 x, x, tile; cvt.u64.u32 at, x; cvta.shared.u64 at, at;", "", "[at]"),
            4 => ("cvt.s64.s32 at, x; add.u64 at, at, common;", ".global", "[at]"),
            _ => ("cvt.s64.s32 at, x; add.u64 at, at, own;", ".global", "[at]"),
        };
        (format!("{offset} {wrap} {base}"), space, operand)
    }

    fn access(&mut self) -> String {
        let data = self.register();
        let pair = format!("{{{data}, y}}");
        let quad = format!("{{y, z, {data}, spare}}");
        let forms = [
            (1, "u8", &data),
            (2, "s16", &data),
            (4, "u32", &data),
            (4, "u32", &data),
            (8, "v2.u32", &pair),
            (16, "v4.u32", &quad),
        ];
        let (size, ty, data) = forms[self.random.usize(..forms.len())];
        let (address, space, operand) = self.address(size);
        let guard = if self.random.u32(..3) == 0 { self.condition() } else { "setp.eq.u32 p, lane, lane;".into() };
        let manner = if space == ".global" { self.pick(&["", "", "", ".nc"]) } else { "" };
        let load = format!("@p ld{space}{manner}.{ty} {data}, {operand};");
        let store = format!("@p st{space}.{ty} {operand}, {data};");
        let work = [&load[..], &load, &store, &store, &format!("{load} {store}")][self.random.usize(..5)].to_owned();
        let fold = format!("xor.b32 y, y, z; mad.lo.u32 y, spare, 3, y; add.u32 {0}, {0}, y;", self.register());
        let fold = if size >= 8 { &fold[..] } else { "" };
        format!("{guard} {address} mov.u32 y, thread; mov.u32 z, lane; mov.u32 spare, block; {work} {fold}")
    }

    fn atomic(&mut self) -> String {
        let (address, space, operand) = self.address(4);
        let scope = self.pick(&[".gpu", ".gpu", ".cta"]);
        let value = self.source();
        let work = match self.random.u32(..5) {
            0 => format!("red{scope}{space}.{}.u32 {operand}, {value};", self.pick(&["add", "max"])),
            1 => format!(
                "cvt.rn.f32.u32 f, {value}; div.rn.f32 f, f, 0f40400000; red{scope}{space}.add.f32 {operand}, f;"
            ),
            2 => format!("atom{scope}{space}.cas.b32 {}, {operand}, 0, {value};", self.register()),
            _ => format!(
                "atom{scope}{space}.{} {}, {operand}, {value};",
                self.pick(&["add.u32", "exch.b32"]),
                self.register()
            ),
        };
        format!("{address} {work}")
    }

    fn collective(&mut self) -> String {
        let to = self.register();
        let value = self.source();
        let mask = match self.random.u32(..4) {
            0 => "activemask.b32 z;",
            1 => "and.b32 z, lane, 16; shl.b32 z, 0xffff, z;",
            _ => "mov.u32 z, -1;",
        };
        let work = match self.random.u32(..6) {
            0 => "bar.warp.sync z;".into(),
            1 => format!("{} vote.sync.ballot.b32 {to}, p, z;", self.condition()),
            2 => format!("redux.sync.add.u32 {to}, {value}, z;"),
            3 => format!("match.any.sync.b32 {to}, {value}, z;"),
            _ => {
                let mode = self.pick(&["idx", "up", "down", "bfly"]);
                format!(
                    "shfl.sync.{mode}.b32 {to}, {value}, {}, {}, z;",
                    self.operand(),
                    self.pick(&["31", "0x101f", "0x1000"])
                )
            }
        };
        format!("{mask} {work}")
    }

    /// The factors are small halves, and the sums are added into a register.
    fn matrix(&mut self) -> String {
        let to = self.register();
        let factors = format!("and.b32 x, {}, 0x43ff43ff; and.b32 y, {}, 0xc3ff43ff;", self.source(), self.source());
        let load =
            "and.b32 z, lane, 15; mad.lo.u32 z, z, 32, tile; ldmatrix.sync.aligned.m8n8.x2.shared.b16 {x, y}, [z];";
        let product = [
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {s0, s1, s2, s3}, {x, y, y, x}, {y, x}, {f, f, f, f};",
            "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {s0, s1, s2, s3}, {x, y}, {y}, {f, f, f, f};",
            "mma.sync.aligned.m16n8k16.row.col.s32.s8.u8.s32 {s0, s1, s2, s3}, {x, y}, {y}, {lane, x, y, lane};",
            "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {s0, s1, s2, s3, s4, s5, s6, s7}, {x, y, y, x, x, y, y, x}, \
             {y, x, x, y, y, x, x, y}, {f, f, f, f, f, f, f, f};",
        ];
        let factors = if self.random.u32(..4) == 0 { load } else { &factors };
        let sum = format!("xor.b32 x, s0, s1; add.u32 y, s2, s3; mad.lo.u32 {to}, x, 3, y;");
        format!("{{ .reg .b32 s<8>; {factors} cvt.rn.f32.u32 f, lane; {} {sum} }}", self.pick(&product))
    }

    fn on_stack(&mut self) -> String {
        let register = self.register();
        let index = if self.random.bool() { self.source() } else { self.operand() };
        let (ty, bits) = [("u32", 8), ("u32", 12), ("u8", 7)][self.random.usize(..3)];
        let address = format!("mov.u32 x, {index}; and.b32 x, x, {bits}; cvt.u64.u32 at, x; add.u64 at, at, frame;");
        match self.random.u32(..3) {
            0 => format!("{address} ld.local.{ty} {register}, [at];"),
            1 => format!("{address} st.local.{ty} [at], {register};"),
            _ => format!(
                "{{ .param .b32 a; .param .b32 b; st.param.b32 [a], {}; call.uni (b), mix, (a); ld.param.b32 {register}, [b]; }}",
                self.source()
            ),
        }
    }

    fn copy(&mut self) -> String {
        let begin = "mad.lo.u32 x, thread, 4, tile; mad.wide.u32 at, thread, 4, common; cp.async.ca.shared.global [x], [at], 4;";
        let ends = [
            "cp.async.commit_group;",
            "cp.async.wait_all; bar.sync 0;",
            "cp.async.commit_group; cp.async.wait_group 1; bar.sync 0;",
        ];
        format!("{} {}", if self.random.bool() { begin } else { "" }, self.pick(&ends))
    }

    fn barrier(&mut self) -> String {
        match self.random.u32(..5) {
            0 => format!("{} bar.red.popc.u32 {}, 0, p;", self.condition(), self.register()),
            1 => "bar.warp.sync -1;".into(),
            _ => "bar.sync 0;".into(),
        }
    }

    fn statements(&mut self, depth: u32) -> String {
        (0..self.random.u32(1..=3)).map(|_| self.statement(depth + 1)).collect::<Vec<_>>().join(" ")
    }

    fn branch(&mut self, depth: u32) -> String {
        let other = self.label();
        let end = self.label();
        let otherwise = if self.random.bool() { self.statements(depth) } else { String::new() };
        format!(
            "{} @p bra {other}; {} bra {end}; {other}: {otherwise} {end}:",
            self.condition(),
            self.statements(depth)
        )
    }

    fn repeat(&mut self, depth: u32) -> String {
        let top = self.label();
        let end = self.label();
        let count = if self.random.bool() { self.source() } else { "2".into() };
        let leave =
            if self.random.u32(..3) == 0 { format!("{} @p bra {end};", self.condition()) } else { String::new() };
        format!(
            "{{ .reg .b32 n{top}; and.b32 n{top}, {count}, 3; {top}: {} {leave} sub.s32 n{top}, n{top}, 1; setp.gt.s32 p, n{top}, 0; @p bra {top}; {end}: }}",
            self.statements(depth)
        )
    }
}
