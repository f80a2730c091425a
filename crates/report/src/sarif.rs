//! SARIF 2.1.0, for code scanning and editors. Suppressed findings are left out, since a reader may ignore the mark.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::terminal::{occurrence, summary};
use crate::{
    Finding, Frame, Kind, Known, Means, NoVerdict, Report, Repository, Severity, Site, Source, Terminal, printable,
};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "%SRCROOT%";
const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Report {
    /// `rule` gives a kind's headline, and after an empty line its rule in full.
    pub fn to_sarif(&self, repository: &Repository, rule: impl Fn(Kind) -> &'static str) -> String {
        let kinds: BTreeMap<String, Kind> = self.findings.iter().map(|it| (it.kind.name(), it.kind)).collect();
        let rules = kinds.iter().map(|(id, kind)| {
            let (headline, text) = rule(*kind).split_once("\n\n").unwrap_or_default();
            let first_paragraph = text.split("\n\n").next().unwrap_or_default().replace('\n', " ");
            json!({
                "id": id,
                "shortDescription": message(headline),
                "fullDescription": message(&first_paragraph),
                "help": message(&format!("{}\n\n`warpcheck explain {id}` gives an example and its repair.", text.trim())),
            })
        });
        let run = json!({
            "tool": {"driver": {"name": "warpcheck", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)}},
            "originalUriBaseIds": {ROOT: {"uri": file_uri(&repository.root.join(""))}},
            "columnKind": "utf16CodeUnits",
            "invocations": [self.invocation(repository)],
            "results": self.results(repository),
            "properties": {"verdict": self.verdict()},
        });
        let log = json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]});
        serde_json::to_string_pretty(&log).expect("every key is a string") + "\n"
    }

    fn results(&self, repository: &Repository) -> Vec<Value> {
        let mut alike: BTreeMap<String, u32> = BTreeMap::new();
        let result = |finding: &Finding| {
            let fingerprint = Known::new(finding, repository).fingerprint();
            let ordinal = alike.entry(fingerprint.clone()).and_modify(|count| *count += 1).or_insert(1);
            let mut sites: Vec<&Site> = finding.sites.iter().filter(|site| !site.frame.file.is_empty()).collect();
            sites.sort_by_key(|site| repository.relative(&site.frame.file).is_none());
            let first =
                sites.first().map(|site| location(site, repository)).unwrap_or_else(|| self.some_file(repository));
            let others = sites.iter().enumerate().skip(1).map(|(id, site)| {
                let mut location = location(site, repository);
                location["id"] = id.into();
                location
            });
            json!({
                "ruleId": finding.kind,
                "level": finding.severity,
                "message": message(&words(finding, repository)),
                "locations": [first],
                "relatedLocations": Vec::from_iter(others),
                "partialFingerprints": {"warpcheck/v1": format!("{fingerprint}:{ordinal}")},
                "properties": {"kernel": finding.kernel, "count": finding.count},
            })
        };
        self.findings.iter().map(result).collect()
    }

    /// GitHub rejects the whole file for one result with no place, so what is about the whole program gets some file's top.
    fn some_file(&self, repository: &Repository) -> Value {
        let lines = self.coverage.accessed.iter().chain(&self.coverage.synchronising);
        let frames = self.findings.iter().flat_map(|finding| &finding.sites).map(|site| &site.frame.file);
        let files: BTreeSet<&String> = lines.map(|line| &line.file).chain(frames).collect();
        let is_ours = |file: &PathBuf| file.is_file() && repository.relative(file).is_some();
        let source = files.into_iter().map(|file| repository.resolve(file)).find(is_ours);
        let file = source.unwrap_or_else(|| front_page(&repository.root));
        let artifact = artifact(&file.to_string_lossy(), repository);
        json!({"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": 1}}})
    }

    fn invocation(&self, repository: &Repository) -> Value {
        let gap = |gap: &NoVerdict| {
            let text = [Some(&gap.message), gap.help.as_ref()].into_iter().flatten().cloned();
            let sites = gap.site.iter().filter(|site| !site.frame.file.is_empty());
            json!({
                "level": "error",
                "message": message(&Vec::from_iter(text).join("\n")),
                "locations": Vec::from_iter(sites.map(|site| location(site, repository))),
            })
        };
        let closing = summary::closing_lines(self, &Terminal::plain(&repository.root)).into_iter();
        let closing = closing.map(|line| json!({"level": "note", "message": message(line.trim_end())}));
        let unused = self.suppressions.unused.iter().filter(|unused| unused.means != Means::Baseline).map(|unused| {
            let text = format!("unused suppression at {}: {}", unused.place(), unused.reason);
            json!({"level": "warning", "message": message(&text)})
        });
        // GitHub drops the results of a run that was not successful, and an error stands however the run ended.
        json!({
            "executionSuccessful": self.gaps.is_empty() || self.count(Severity::Error) > 0,
            "toolExecutionNotifications": Vec::from_iter(self.gaps.iter().map(gap).chain(closing)),
            "toolConfigurationNotifications": Vec::from_iter(unused),
        })
    }
}

/// The README, or else the first file that is not hidden.
fn front_page(root: &Path) -> PathBuf {
    let entries = root.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_file());
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let first = names.min_by_key(|name| (!name.starts_with("README"), name.starts_with('.'), name.clone()));
    root.join(first.as_deref().unwrap_or("README.md"))
}

/// The first sentence is what a reader with little room shows.
fn words(finding: &Finding, repository: &Repository) -> String {
    let terminal = Terminal::plain(&repository.root);
    let mut lines = vec![format!("{}.", finding.message)];
    lines.extend(terminal.chains(&finding.sites).into_iter().chain(occurrence(finding)));
    lines.extend(finding.notes.iter().cloned());
    lines.extend(terminal.witness(finding).map(|(heading, text)| format!("{heading}: {text}")));
    lines.extend(finding.help.iter().map(|help| format!("help: {help}")));
    lines.join("\n")
}

/// Even plain text has placeholders in braces, and links as `[text](target)`.
fn message(text: &str) -> Value {
    let mut text = printable(text).replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    }
    json!({"text": text})
}

fn location(site: &Site, repository: &Repository) -> Value {
    let Frame { file, line, function, .. } = &site.frame;
    let mut place = json!({"artifactLocation": artifact(file, repository), "region": {"startLine": *line.max(&1)}});
    if let Some([start, end]) = Source::read(&repository.resolve(file)).and_then(|source| source.columns(&site.frame)) {
        place["region"] = json!({"startLine": line, "startColumn": start + 1, "endColumn": end + 1});
    }
    let mut location = json!({"physicalLocation": place});
    if !site.label.is_empty() {
        location["message"] = message(&site.label);
    }
    if !function.is_empty() {
        location["logicalLocations"] = json!([{"fullyQualifiedName": function, "kind": "function"}]);
    }
    location
}

fn artifact(file: &str, repository: &Repository) -> Value {
    match repository.relative(file) {
        Some(path) => json!({"uri": utf8_percent_encode(&path, NOT_IN_PATHS).to_string(), "uriBaseId": ROOT}),
        None => json!({"uri": file_uri(&repository.resolve(file))}),
    }
}

fn file_uri(path: &Path) -> String {
    format!("file://{}", percent_encoding::percent_encode(path.as_os_str().as_encoded_bytes(), NOT_IN_PATHS))
}
