//! Known findings, told by what their lines say and not by where they are. Users store these, so a schema's meaning
//! must never change. A JSON report has the same fields, and serves as a baseline too.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::finding::without_template_arguments;
use crate::{Call, Finding, Kind, Means, Repository, Route, Severity, Site, Suppressions, json};

const SCHEMA: u32 = 1;

/// The findings that a user has accepted, so that only new ones fail a check.
#[derive(Clone, Debug, Default)]
pub struct Baseline(pub Vec<Known>);

/// One finding of a baseline, reduced to what tells it from others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Known {
    kind: Kind,
    severity: Severity,
    /// If it is empty, any will do.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    kernel: String,
    /// It tells findings apart only if they have no site.
    message: String,
    /// One for each line.
    sites: Vec<Landmark>,
    /// If there are none, as in the baselines of release 0.1.0, any will do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    routes: Vec<KnownRoute>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KnownRoute {
    buffer: String,
    calls: Vec<Landmark>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
struct Landmark {
    file: String,
    function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// What stands in for source that is not at hand.
    #[serde(skip_serializing_if = "String::is_empty")]
    instruction: String,
    /// For the reports that quote no source.
    #[serde(skip_serializing)]
    line: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Document {
    schema: u32,
    findings: Vec<Known>,
    #[serde(default, skip_serializing)]
    in_other_kernels: Vec<Known>,
    #[serde(flatten, skip_serializing)]
    suppressions: Suppressions,
}

impl Baseline {
    /// In an order that moving code does not change.
    pub fn to_json(&self) -> String {
        let mut findings = self.0.clone();
        findings.sort_by_cached_key(|known| (known.identity(), known.severity, known.kernel.clone()));
        let document = Document { schema: SCHEMA, findings, ..Document::default() };
        serde_json::to_string_pretty(&document).expect("every key is a string") + "\n"
    }

    /// The error says why `text` is no baseline.
    pub fn from_json(text: &str) -> Result<Baseline, String> {
        let Document { mut findings, in_other_kernels, suppressions, .. } = json::parse(text, SCHEMA)?;
        findings.extend(in_other_kernels);
        let accepted = suppressions.findings.iter().filter(|suppressed| suppressed.is_by(Means::Baseline));
        findings.extend(accepted.map(|suppressed| Known::with(&suppressed.finding, str::to_owned)));
        findings.iter_mut().for_each(Known::keep_one_site_a_line);
        Ok(Baseline(findings))
    }
}

impl Known {
    pub fn new(finding: &Finding, repository: &Repository) -> Known {
        let mut known = Known::with(finding, |file| repository.name(file));
        known.keep_one_site_a_line();
        known
    }

    fn with(finding: &Finding, name: impl Fn(&str) -> String) -> Known {
        let landmark = |site: &Site| Landmark {
            file: name(&site.frame.file),
            function: without_template_arguments(&site.frame.function),
            source: site.source.clone(),
            instruction: if site.source.is_none() { opcode(&site.instruction).into() } else { String::new() },
            line: site.frame.line,
        };
        // Which line launches a kernel is no part of its fault, and older baselines lack it.
        let sites = finding.sites.iter().filter(|site| !site.is_launch).map(landmark).collect();
        let kernel = without_template_arguments(&finding.kernel);
        let call = |Call { frame, source }: &Call| Landmark {
            file: name(&frame.file),
            function: without_template_arguments(&frame.function),
            source: source.clone(),
            instruction: String::new(),
            line: frame.line,
        };
        let route =
            |route: &Route| KnownRoute { buffer: route.buffer.clone(), calls: route.calls.iter().map(call).collect() };
        let routes = finding.routes.iter().map(route).collect();
        Known {
            kind: finding.kind,
            severity: finding.severity,
            kernel,
            message: finding.message.clone(),
            sites,
            routes,
        }
    }

    pub fn in_any_kernel(self) -> Known {
        Known { kernel: String::new(), ..self }
    }

    fn keep_one_site_a_line(&mut self) {
        self.sites.sort_by(|one, other| (&one.file, one.line).cmp(&(&other.file, other.line)));
        self.sites.dedup_by(|one, other| one.line > 0 && (&one.file, one.line) == (&other.file, other.line));
    }

    /// Whether `found` is this fault, and came about by no other call and on no other buffer.
    pub fn covers(&self, found: &Known) -> bool {
        self.covers_lines(found) && self.new_route(found).is_none()
    }

    /// The place of the first of `found`'s routes that this lacks. Each of ours stands for one, so a copied call is new.
    pub fn new_route(&self, found: &Known) -> Option<usize> {
        let mut left: Vec<&KnownRoute> = self.routes.iter().collect();
        let mut take = |route| left.iter().position(|known| known.is(route)).map(|at| left.swap_remove(at)).is_some();
        found.routes.iter().position(|route| !self.routes.is_empty() && !take(route))
    }

    /// Whether `found` is in this kernel, has not become an error, and has no line that this lacks.
    pub fn covers_lines(&self, found: &Known) -> bool {
        let is_elsewhere = || {
            !self.kernel.is_empty()
                && !found.kernel.is_empty()
                && without_template_arguments(&self.kernel) != found.kernel
        };
        let is_graver = found.severity == Severity::Error && self.severity != Severity::Error;
        if self.kind != found.kind || is_graver || is_elsewhere() {
            return false;
        }
        let mut left: Vec<&Landmark> = self.sites.iter().collect();
        let mut take = |site| left.iter().position(|known| known.is(site)).map(|at| left.swap_remove(at)).is_some();
        match found.sites.is_empty() {
            true => self.message == found.message,
            false => found.sites.iter().all(&mut take),
        }
    }

    /// The same, with nothing to spare.
    pub fn is(&self, found: &Known) -> bool {
        (self.severity, self.sites.len()) == (found.severity, found.sites.len()) && self.covers(found)
    }

    /// Such as "deadlock in a.cu".
    pub fn summary(&self) -> String {
        self.kind.name() + &self.sites.first().map_or(String::new(), |site| format!(" in {}", site.file))
    }

    pub(crate) fn fingerprint(&self) -> String {
        format!("{:016x}", xxh3_64(self.identity().as_bytes()))
    }

    fn identity(&self) -> String {
        let text = |site: &Landmark| {
            let code = squeezed(site.source.as_deref().unwrap_or(&site.instruction));
            format!("{}\n{}\n{code}\n", site.file, site.function)
        };
        let mut sites: Vec<String> = self.sites.iter().map(text).collect();
        sites.sort();
        (if sites.is_empty() { self.message.clone() } else { sites.concat() }) + &self.kind.name()
    }
}

impl KnownRoute {
    fn is(&self, found: &KnownRoute) -> bool {
        (&self.buffer, self.calls.len()) == (&found.buffer, found.calls.len())
            && self.calls.iter().zip(&found.calls).all(|(known, found)| known.is(found))
    }
}

impl Landmark {
    fn is(&self, found: &Landmark) -> bool {
        // A report holds the absolute paths of the checkout that it was made in.
        let known = Path::new(&self.file);
        let is_same_file = self.file == found.file || known.is_absolute() && known.ends_with(&found.file);
        is_same_file
            && without_template_arguments(&self.function) == found.function
            && match (&self.source, &found.source) {
                (Some(known), Some(found)) => squeezed(known) == squeezed(found),
                (None, Some(_)) => self.line == found.line,
                (_, None) => opcode(&self.instruction) == found.instruction,
            }
    }
}

fn squeezed(code: &str) -> String {
    code.split_whitespace().collect()
}

/// Registers are numbered anew by every edit.
fn opcode(instruction: &str) -> &str {
    instruction.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default()
}
