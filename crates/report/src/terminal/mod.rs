//! The report for people to read, in the style of rustc's diagnostics.

pub(crate) mod comparison;
pub(crate) mod exploration;
pub(crate) mod lanes;
pub(crate) mod summary;

use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Padding, Renderer, Snippet};

use crate::{Finding, Frame, NoVerdict, Report, Severity, Site, Source, Witness, counted, printable, short};

/// Prose is wrapped at this many columns, not counting the margin.
const PROSE_WIDTH: usize = 100;

/// How a report is shown.
pub struct Terminal {
    pub colour: bool,
    /// Paths are shown relative to this folder where they lie inside it.
    pub folder: PathBuf,
    /// The most findings to show.
    pub print_limit: usize,
}

impl Terminal {
    /// Every finding, with no colour.
    pub fn plain(folder: &Path) -> Terminal {
        Terminal { colour: false, folder: folder.into(), print_limit: usize::MAX }
    }

    /// Empty for a `run` that went well.
    pub fn render(&self, report: &Report) -> String {
        let findings = report.findings.iter().take(self.print_limit).map(|finding| self.finding(finding));
        let gaps = report.gaps.iter().map(|gap| self.gap(gap));
        let explorations = report.explorations.iter().map(exploration::describe);
        let comparison = self.comparison(&report.comparison, &report.command_line.clone().unwrap_or_default());
        let parts = findings.chain(explorations).chain(comparison).chain(gaps);
        let mut text: String = parts.map(|diagnostic| diagnostic + "\n\n").collect();
        text.extend(summary::closing_lines(report, self));
        text
    }

    pub fn gap(&self, gap: &NoVerdict) -> String {
        // Lines after the first are another tool's output, which keeps its own layout.
        let message = printable(&gap.message);
        let (headline, quoted) = message.split_once('\n').unwrap_or((&message, ""));
        let sites = gap.site.as_deref().map_or(&[][..], std::slice::from_ref);
        let group = Group::with_title(Level::ERROR.primary_title(headline))
            .elements(self.sites(sites))
            .elements((!quoted.is_empty()).then(|| Level::NOTE.no_name().message(quoted.trim())))
            .elements(self.chains(sites).iter().map(|chain| note_of_names(chain)))
            .elements(gap.help.as_deref().map(help));
        self.draw(group)
    }

    pub fn finding(&self, finding: &Finding) -> String {
        let level = match finding.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let title = level.primary_title(printable(&finding.message)).id(finding.kind.name());
        let group = Group::with_title(title)
            .elements(self.sites(&finding.sites))
            .elements(lane_diagram(finding))
            .elements(self.chains(&finding.sites).iter().map(|chain| note_of_names(chain)))
            .elements(occurrence(finding).map(|text| note_of_names(&text)))
            .elements(finding.notes.iter().map(|text| note(text)))
            .elements(self.witness(finding).map(|(name, text)| Level::NOTE.with_name(name).message(text)))
            .elements(finding.help.as_deref().map(help));
        self.draw(group)
    }

    /// One line, for the moment at which an error is found.
    pub fn notice(&self, finding: &Finding) -> String {
        let place = finding.sites.first().map(|site| format!(" at {}", self.place(&site.frame)));
        format!("warpcheck: found {}{}\n", finding.kind.name(), place.unwrap_or_default())
    }

    /// A heading, and what stands under it.
    pub(crate) fn witness(&self, finding: &Finding) -> Option<(&'static str, String)> {
        let Some(Witness { schedule, switches, switch_count, difference, program, .. }) = &finding.witness else {
            let why = match finding.kind.needs_witness() {
                true => "no schedule that was tried changes the result; the code is wrong all the same",
                false => "none is needed, as this run shows the fault",
            };
            let is_kernels_error = finding.severity == Severity::Error && !finding.kernel.is_empty();
            return is_kernels_error.then(|| ("no witness", why.into()));
        };
        let mut lines: Vec<String> = [difference, program].into_iter().flatten().cloned().collect();
        let shown = distinct(switches.iter().map(|it| format!("{} at {}", it.label, self.place(&it.frame))));
        let more = switch_count.saturating_sub(shown.len()) as u64;
        lines.extend(shown);
        lines.extend((more > 0).then(|| format!("and {}", counted(more, "more switch", "more switches"))));
        lines.push(format!("replay it with `--schedule {schedule}`"));
        Some(("witness", printable(&lines.join("\n"))))
    }

    fn place(&self, frame: &Frame) -> String {
        format!("{}:{}", self.path(&frame.file), frame.line)
    }

    fn draw(&self, group: Group) -> String {
        let renderer = if self.colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }

    /// One excerpt for each file, then the sites whose source is not at hand.
    fn sites(&self, sites: &[Site]) -> Vec<Element<'static>> {
        let mut elements = Vec::new();
        for file in distinct(sites.iter().map(|site| &site.frame.file)) {
            // A long file would otherwise be gone through several times for every finding.
            let lines = || sites.iter().filter(|site| site.frame.file == *file).map(|site| site.frame.line);
            let first = lines().min().unwrap_or(1).max(1);
            let last = lines().max().unwrap_or(0);
            let source = Source::read(&self.folder.join(file)).map(|source| source.only(first..=last));
            let mut annotations = Vec::new();
            let mut unseen = Vec::new();
            for (index, site) in sites.iter().enumerate().filter(|(_, site)| site.frame.file == *file) {
                let frame = Frame { line: site.frame.line.saturating_sub(first - 1), ..site.frame.clone() };
                match source.as_ref().and_then(|source| source.span(&frame)) {
                    Some(span) => {
                        // The first two sites are the sides of the fault; the rest share its cause.
                        let kind = if index < 2 { AnnotationKind::Primary } else { AnnotationKind::Context };
                        annotations.push(kind.span(span).label(label(site)));
                    }
                    None => unseen.push(site),
                }
            }
            if let Some(source) = source.filter(|_| !annotations.is_empty()) {
                let snippet = Snippet::source(source.text()).line_start(first as usize);
                elements.push(snippet.path(self.path(file)).annotations(annotations).into());
            }
            elements.extend(unseen.into_iter().flat_map(|site| self.instruction(site)));
        }
        elements
    }

    fn instruction(&self, site: &Site) -> Vec<Element<'static>> {
        let Frame { file, line, .. } = &site.frame;
        let origin = (!file.is_empty()).then(|| Origin::path(self.path(file)).line(*line as usize).into());
        let instruction = (!site.instruction.is_empty()).then(|| format!("`{}`", printable(site.instruction.trim())));
        let parts: Vec<String> = instruction.into_iter().chain(label(site)).collect();
        let text = (!parts.is_empty()).then(|| Level::NOTE.no_name().message(parts.join(": ")).into());
        origin.into_iter().chain([Padding.into()]).chain(text).collect()
    }

    /// How each site was reached, where that takes more than one of the user's functions.
    pub(crate) fn chains(&self, sites: &[Site]) -> Vec<String> {
        let function = |frame: &Frame| match frame.function.as_str() {
            "" => String::new(),
            name => format!(" in `{}`", short(name)),
        };
        distinct(sites.iter().filter_map(|site| {
            let frames = site.chain.iter().filter(|frame| frame.is_users());
            let steps: Vec<String> = frames.map(|frame| self.place(frame) + &function(frame)).collect();
            (steps.len() > 1).then(|| steps.join("\n  called from "))
        }))
    }

    pub fn path(&self, file: &str) -> String {
        let short = Path::new(file).strip_prefix(&self.folder).unwrap_or(Path::new(file));
        printable(&short.to_string_lossy()).replace('\n', " ")
    }
}

fn label(site: &Site) -> Option<String> {
    (!site.label.is_empty()).then(|| printable(&site.label).replace('\n', " "))
}

fn lane_diagram(finding: &Finding) -> Option<Element<'static>> {
    let rows = lanes::diagram(finding);
    (!rows.is_empty()).then(|| Level::NOTE.with_name("lanes").message(printable(&rows.join("\n"))).into())
}

pub(crate) fn occurrence(finding: &Finding) -> Option<String> {
    let times = if finding.count > 1 { format!("{} times", finding.count) } else { "once".to_owned() };
    (!finding.kernel.is_empty()).then(|| format!("seen {times}, in kernel `{}`", short(&finding.kernel)))
}

fn note(text: &str) -> Element<'static> {
    Level::NOTE.message(wrap(&printable(text))).into()
}

/// It is not wrapped, since a C++ name has spaces in it.
fn note_of_names(text: &str) -> Element<'static> {
    Level::NOTE.message(printable(text)).into()
}

/// The lines after the first are code, which is indented and never wrapped.
fn help(text: &str) -> Element<'static> {
    let text = printable(text);
    let mut lines = text.lines();
    let advice = wrap(lines.next().unwrap_or_default());
    Level::HELP.message(lines.fold(advice, |all, code| all + "\n    " + code)).into()
}

fn wrap(prose: &str) -> String {
    let options = textwrap::Options::new(PROSE_WIDTH).break_words(false);
    textwrap::fill(prose, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
