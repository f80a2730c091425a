//! The report for programs to read. Within one schema number, fields are only ever added.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{
    Comparison, Coverage, Detail, Exploration, Finding, Kind, Line, Mode, NoVerdict, OtherSchedules, Report,
    Suppressions, Verdict,
};

const SCHEMA: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document {
    schema: u32,
    mode: Mode,
    verdict: Verdict,
    findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    in_other_kernels: Vec<Finding>,
    #[serde(flatten)]
    suppressions: Suppressions,
    gaps: Vec<NoVerdict>,
    halted: Option<bool>,
    left_out: Vec<String>,
    launches: BTreeMap<String, u64>,
    #[serde(default)]
    launches_not_checked: BTreeMap<String, u64>,
    #[serde(default)]
    library_calls: u64,
    #[serde(default)]
    stopped_early: bool,
    warp_instructions: u64,
    #[serde(default)]
    other_schedules: OtherSchedules,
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
            in_other_kernels: self.in_other_kernels.clone(),
            suppressions: self.suppressions.clone(),
            gaps: self.gaps.clone(),
            halted: Some(self.halted),
            left_out: self.left_out(),
            launches: self.launches.clone(),
            launches_not_checked: self.launches_not_checked.clone(),
            library_calls: self.library_calls,
            stopped_early: self.stopped_early,
            warp_instructions: self.warp_instructions,
            other_schedules: self.other_schedules,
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

    /// What [`Report::to_json`] leaves out of the findings. Only the same build of warpcheck can read it.
    pub fn details_to_json(&self) -> String {
        let details: Vec<Detail> = self.findings.iter().map(|finding| finding.detail).collect();
        serde_json::to_string(&details).expect("details have no keys")
    }

    pub fn with_details(mut self, text: &str) -> Result<Report, String> {
        let details: Vec<Detail> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        self.findings.iter_mut().zip(details).for_each(|(finding, detail)| finding.detail = detail);
        Ok(self)
    }

    /// The error says why `text` is no report.
    pub fn from_json(text: &str) -> Result<Report, String> {
        let document: Document = parse(text, SCHEMA)?;
        let stops = |finding: &Finding| finding.kind == Kind::Deadlock && finding.witness.is_none();
        let mut report = Report {
            mode: document.mode,
            halted: document.halted.unwrap_or_else(|| document.findings.iter().any(stops)),
            findings: document.findings,
            in_other_kernels: document.in_other_kernels,
            suppressions: document.suppressions,
            gaps: document.gaps,
            launches: document.launches,
            launches_not_checked: document.launches_not_checked,
            library_calls: document.library_calls,
            stopped_early: document.stopped_early,
            warp_instructions: document.warp_instructions,
            other_schedules: document.other_schedules,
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

/// The schema is read first, since a document of another one may have any shape.
pub(crate) fn parse<T: DeserializeOwned>(text: &str, known: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Head {
        schema: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str(text).map_err(|error| error.to_string())? {
        Head { schema } if schema == known => serde_json::from_str(text).map_err(|error| error.to_string()),
        Head { schema } => Err(format!("it has schema {schema}, and this warpcheck knows only {known}")),
    }
}
