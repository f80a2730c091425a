//! The report for programs to read. Within one schema number, fields are only ever added.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Finding, Gap, Mode, Report, Verdict};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    mode: Mode,
    verdict: Verdict,
    findings: &'a [Finding],
    gaps: &'a [Gap],
    left_out: &'a [&'a str],
    launches: &'a BTreeMap<String, u64>,
    warp_instructions: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    buffers: Option<&'a [Vec<serde_json::Value>]>,
}

impl Report {
    pub fn to_json(&self) -> String {
        let document = Document {
            schema: 1,
            mode: self.mode,
            verdict: self.verdict(),
            findings: &self.findings,
            gaps: &self.gaps,
            left_out: self.left_out(),
            launches: &self.launches,
            warp_instructions: self.warp_instructions,
            buffers: self.buffers.as_deref(),
        };
        serde_json::to_string_pretty(&document).expect("every key is a string") + "\n"
    }
}
