//! The report for programs to read. Within one schema number, fields are only ever added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Comparison, Coverage, Exploration, Finding, Gap, Line, Mode, Report, Verdict};

const SCHEMA: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document {
    schema: u32,
    mode: Mode,
    verdict: Verdict,
    findings: Vec<Finding>,
    gaps: Vec<Gap>,
    left_out: Vec<String>,
    launches: BTreeMap<String, u64>,
    #[serde(default)]
    launches_not_checked: BTreeMap<String, u64>,
    warp_instructions: u64,
    kernels_not_run: Vec<String>,
    lines_reached: Vec<Line>,
    lines_not_reached: Vec<Line>,
    #[serde(default)]
    lines_accessing_memory: Vec<Line>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    explorations: Vec<Exploration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    buffers: Option<Vec<Vec<serde_json::Value>>>,
}

impl Report {
    pub fn to_json(&self) -> String {
        let document = Document {
            schema: SCHEMA,
            mode: self.mode,
            verdict: self.verdict(),
            findings: self.findings.clone(),
            gaps: self.gaps.clone(),
            left_out: self.left_out(),
            launches: self.launches.clone(),
            launches_not_checked: self.launches_not_checked.clone(),
            warp_instructions: self.warp_instructions,
            kernels_not_run: self.kernels_not_run().into_iter().cloned().collect(),
            lines_reached: self.coverage.reached.iter().cloned().collect(),
            lines_not_reached: self.coverage.lines_not_reached().into_iter().cloned().collect(),
            lines_accessing_memory: self.coverage.accessed.iter().cloned().collect(),
            explorations: self.explorations.clone(),
            comparison: Some(self.comparison.clone()).filter(|comparison| !comparison.runs.is_empty()),
            buffers: self.buffers.clone(),
        };
        serde_json::to_string_pretty(&document).expect("every key is a string") + "\n"
    }

    /// The error says why `text` is no report.
    pub fn from_json(text: &str) -> Result<Report, String> {
        let document: Document =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
        if document.schema != SCHEMA {
            return Err(format!("it has schema {}, and this warpcheck knows only {SCHEMA}", document.schema));
        }
        let mut report = Report {
            mode: document.mode,
            findings: document.findings,
            gaps: document.gaps,
            launches: document.launches,
            launches_not_checked: document.launches_not_checked,
            warp_instructions: document.warp_instructions,
            coverage: Coverage {
                kernels: document.kernels_not_run.into_iter().collect(),
                synchronising: document.lines_reached.iter().cloned().chain(document.lines_not_reached).collect(),
                accessed: document.lines_accessing_memory.into_iter().collect(),
                reached: document.lines_reached.into_iter().collect(),
            },
            explorations: document.explorations,
            comparison: document.comparison.unwrap_or_default(),
            buffers: document.buffers,
            ..Report::default()
        };
        let implied = report.left_out();
        report.also_left_out.extend(document.left_out.into_iter().filter(|what| !implied.contains(what)));
        Ok(report)
    }
}
