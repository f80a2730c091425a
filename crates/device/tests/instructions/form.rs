//! A form is an instruction, or a few, whose operands are named for their role and type: `add.f32 d_f32, a_f32, b_f32`.
//!
//! `a`, `b`, `c` and `e` are inputs, `d` and `r` results, and `t` and `u` scratch.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::inputs;

const INPUTS: [&str; 4] = ["a", "b", "c", "e"];
const RESULTS: [&str; 2] = ["d", "r"];
const SCRATCH: [&str; 2] = ["t", "u"];

/// Threads in a block; each runs one case.
pub const BLOCK: u32 = 256;

/// One line of `forms.txt`, with the operands that it names.
pub struct Form<'a> {
    pub text: &'a str,
    /// Each operand's role and type.
    operands: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Form<'a> {
    pub fn new(text: &'a str) -> Form<'a> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let is_role = |role: &str| INPUTS.iter().chain(&RESULTS).chain(&SCRATCH).any(|&known| known == role);
        Form { text, operands: words.filter_map(|word| word.split_once('_')).filter(|o| is_role(o.0)).collect() }
    }

    /// Whether the ISA allows the result an error.
    pub fn is_approximate(&self) -> bool {
        self.text.contains(".approx") || self.text.contains(".full")
    }

    /// Approximate forms get fewer, since every one of their results is kept.
    pub fn cases(&self) -> usize {
        if self.is_approximate() && self.type_of("b").is_none() { 512 } else { 2048 }
    }

    pub fn type_of(&self, role: &str) -> Option<&'a str> {
        self.operands.iter().find(|operand| operand.0 == role).map(|operand| operand.1)
    }

    /// The types of `a`, `b`, `c` and `e`.
    pub fn input_types(&self) -> [Option<&'a str>; 4] {
        INPUTS.map(|role| self.type_of(role))
    }

    pub fn inputs(&self) -> Vec<[u64; 4]> {
        inputs::generate(self.input_types(), self.cases())
    }

    /// A module whose kernel `form` takes one array of cases, and overwrites the first half of each with `d` and `r`.
    pub fn ptx(&self) -> String {
        let mut declarations = String::new();
        let mut loads = String::new();
        let mut stores = String::new();
        for &(role, ty) in &self.operands {
            let name = format!("{role}_{ty}");
            let register = register_type(ty);
            writeln!(declarations, ".reg .{register} {name};").unwrap();
            if let Some(slot) = INPUTS.iter().position(|&input| input == role) {
                // Unpacking leaves other bits beside a narrow value, which no instruction may let through.
                let narrow = match register {
                    "pred" => format!("setp.lt.s32 {name}, word, 0"),
                    "b8" => format!("mov.b32 {{{name}, _, _, _}}, word"),
                    "b16" => format!("mov.b32 {{{name}, _}}, word"),
                    "b32" => format!("mov.b32 {name}, word"),
                    _ => format!("mov.b64 {name}, slot"),
                };
                writeln!(loads, "ld.global.b64 slot, [case+{}]; cvt.u32.u64 word, slot; {narrow};", slot * 8).unwrap();
            } else if let Some(slot) = RESULTS.iter().position(|&result| result == role) {
                match register {
                    "pred" => writeln!(stores, "selp.b32 word, 1, 0, {name}; st.global.b32 [case+{}], word;", slot * 8),
                    _ => writeln!(stores, "st.global.{register} [case+{}], {name};", slot * 8),
                }
                .unwrap();
            }
        }
        let text = self.text;
        format!(
            ".version 8.8
            .target sm_90
            .address_size 64
            .visible .entry form(.param .u64 cases) {{
                .reg .b32 word, thread;
                .reg .b64 case, slot;
                {declarations}
                mov.u32 word, %ctaid.x;
                mov.u32 thread, %tid.x;
                mad.lo.u32 thread, word, {BLOCK}, thread;
                ld.param.u64 case, [cases];
                cvta.to.global.u64 case, case;
                mad.wide.u32 case, thread, 32, case;
                {loads}
                mov.b64 slot, 0;
                st.global.v2.b64 [case], {{slot, slot}};
                {text};
                {stores}
                ret;
            }}"
        )
    }

    /// What the kernel left in its array, case by case.
    pub fn results(&self, cases: &[[u64; 4]]) -> Vec<u64> {
        cases.iter().flat_map(|case| &case[..self.results_per_case()]).copied().collect()
    }

    pub fn results_per_case(&self) -> usize {
        1 + usize::from(self.type_of("r").is_some())
    }
}

/// As nvcc declares them: 8-bit integers get 16-bit registers.
fn register_type(ty: &str) -> &'static str {
    match ty {
        "pred" => "pred",
        "b8" => "b8",
        "u8" | "s8" | "b16" | "u16" | "s16" | "f16" | "bf16" | "e4m3x2" | "e5m2x2" => "b16",
        "b64" | "u64" | "s64" | "f64" => "b64",
        _ => "b32",
    }
}

/// Stands in the recording for all the results of an exact form.
pub fn digest(results: &[u64]) -> u64 {
    results.iter().fold(0, |digest, &result| inputs::scramble(digest ^ result))
}
