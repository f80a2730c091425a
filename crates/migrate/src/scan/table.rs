//! A scan's report for people to read: the suspects, what was left out, and a table by file and kernel.

use std::collections::{BTreeMap, BTreeSet};

use report::{Finding, Mode, Report, Severity, Terminal, counted, printable, short};

use super::scan_report::{Group, ScanReport, Status};

/// The JSON has them all.
const MAX_LISTED: usize = 20;

impl Status {
    fn name(self) -> &'static str {
        match self {
            Status::Confirmed => "confirmed",
            Status::Cleared => "cleared",
            Status::Undecided => "undecided",
            Status::NeverReached => "never reached",
        }
    }
}

impl ScanReport {
    /// The suspects as findings, with no verdict.
    pub fn report(&self) -> Report {
        let findings = self.groups.iter().map(shown).collect();
        let suppressions = self.suppressions.clone();
        Report { findings, suppressions, gaps: self.gaps.clone(), ..Report::new(Mode::Run) }
    }

    pub fn render(&self, terminal: &Terminal) -> String {
        let mut text = terminal.render(&self.report());

        for site in self.not_analysed.iter().take(MAX_LISTED) {
            let place = format!("{}:{}", terminal.path(&site.frame.file), site.frame.line);
            text += &format!("not analysed: {place}: {}\n", printable(&site.label));
        }
        if let Some(more @ 1..) = self.not_analysed.len().checked_sub(MAX_LISTED) {
            text += &format!("not analysed: {more} more, which `--json` lists\n");
        }
        text += &self.table(terminal);

        let kernels = self.kernels.values().map(BTreeSet::len).sum::<usize>() as u64;
        let count = |severity| self.count(severity) as u64;
        text + &format!(
            "scanned {}: {}, {}. A scan never shows that code is right; `warpcheck check` runs it\n",
            counted(kernels, "kernel", "kernels"),
            counted(count(Severity::Error), "error", "errors"),
            counted(count(Severity::Warning), "warning", "warnings"),
        )
    }

    /// One row for all the instances of a template, and one for all of a file's kernels that have no suspect.
    fn table(&self, terminal: &Terminal) -> String {
        let mut groups_of: BTreeMap<(&str, &str), BTreeSet<usize>> = BTreeMap::new();
        for (index, group) in self.groups.iter().enumerate() {
            group
                .homes
                .iter()
                .for_each(|(file, kernel)| _ = groups_of.entry((file, kernel)).or_default().insert(index));
        }
        let is_marked = self.groups.iter().any(|group| group.status.is_some());
        let is_undecided = self.groups.iter().any(|group| group.status == Some(Status::Undecided));
        let mut statuses = vec![Status::Confirmed, Status::Cleared, Status::Undecided, Status::NeverReached];
        statuses.retain(|status| is_marked && (is_undecided || *status != Status::Undecided));
        let heading = ["file", "kernel", "errors", "warnings"].into_iter().chain(statuses.iter().map(|s| s.name()));
        let mut rows = vec![Vec::from_iter(heading.map(String::from))];

        for (file, kernels) in &self.kernels {
            let mut templates: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
            for kernel in kernels {
                let groups = groups_of.get(&(file.as_str(), kernel.as_str())).into_iter().flatten();
                templates.entry(kernel.split('<').next().unwrap_or(kernel)).or_default().extend(groups);
            }
            let quiet = templates.values().filter(|groups| groups.is_empty()).count();
            templates.retain(|_, groups| !groups.is_empty());
            let quiet = (quiet > 0).then(|| (format!("({quiet} with no suspect)"), BTreeSet::new()));
            for (name, groups) in templates.into_iter().map(|(name, groups)| (printable(name), groups)).chain(quiet) {
                let count = |is: &dyn Fn(&Group) -> bool| groups.iter().filter(|&&i| is(&self.groups[i])).count();
                let severities =
                    [Severity::Error, Severity::Warning].map(|s| count(&|group| group.finding.severity == s));
                let marks = statuses.iter().map(|&status| count(&|group| group.status == Some(status)));
                let numbers = severities.into_iter().chain(marks).map(|number| number.to_string());
                rows.push([terminal.path(file), name].into_iter().chain(numbers).collect());
            }
        }
        if rows.len() == 1 { String::new() } else { format!("\n{}\n", aligned(&rows)) }
    }
}

/// The renderer's own note on a kernel counts launches, of which a scan has none.
fn shown(group: &Group) -> Finding {
    let mut finding = group.finding.clone();
    let kernel = std::mem::take(&mut finding.kernel);
    finding.sites.iter_mut().skip(2).for_each(|site| site.chain.clear());
    let others = finding.count - 1;
    let others = if others > 0 { format!(" and {}", counted(others, "other", "others")) } else { String::new() };
    finding.notes.insert(0, format!("in kernel `{}`{others}", short(&kernel)));
    if let Some(status) = group.status {
        finding.message += &format!(" ({})", status.name());
    }
    finding
}

/// Two columns of names to the left, and numbers to the right.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let cell = |(column, text): (usize, &String)| match column {
        0 | 1 => format!("{text:<0$}", widths[column]),
        _ => format!("{text:>0$}", widths[column]),
    };
    rows.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(cell)).join("  ") + "\n").collect()
}
