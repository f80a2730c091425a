//! `warpcheck.toml`: suppressions for code that cannot take a comment.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use report::{Finding, Kind, Means, NoVerdict, Repository, Site, Suppression};
use serde::Deserialize;
use toml::Spanned;

use super::source::kind;
use crate::error::{Context, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    suppress: Vec<Spanned<Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    kind: Option<String>,
    kernel: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    reason: String,
}

/// One `[[suppress]]` table. A finding must pass every test that it has.
pub struct Rule {
    kind: Option<Kind>,
    kernel: Option<String>,
    /// The configuration's folder, and a pattern for paths from there.
    file: Option<(PathBuf, Pattern)>,
    line: Option<u32>,
    pub suppression: Suppression,
}

pub fn read(path: &Path, repository: &Repository) -> Result<Vec<Rule>> {
    let name = path.display();
    let text = crate::input::read_text(path).context(|| format!("cannot read `{name}`"))?;
    let document: Document = toml::from_str(&text).context(|| format!("`{name}` is not valid"))?;
    let folder = repository.resolve(path.with_file_name("."));
    let rule = |table: Spanned<Table>| {
        let at = text[..table.span().start].matches('\n').count() as u32 + 1;
        let Table { kind: kind_name, kernel, file, line, reason } = table.into_inner();
        let invalid = |cause: String| NoVerdict::new(format!("the suppression at {name}:{at} is not valid: {cause}"));
        let flaws = [
            (reason.trim().is_empty(), "it gives no reason"),
            (line.is_some() && file.is_none(), "`line` needs `file`"),
            (kind_name.is_none() && kernel.is_none() && file.is_none(), "it needs a `kind`, a `kernel` or a `file`"),
        ];
        if let Some((_, flaw)) = flaws.into_iter().find(|(has_it, _)| *has_it) {
            return Err(invalid(flaw.into()));
        }
        let pattern = file.map(|file| Pattern::new(file.trim_start_matches("./").trim_end_matches('/')));
        Ok(Rule {
            kind: kind_name.as_deref().map(kind).transpose().map_err(invalid)?,
            kernel,
            file: pattern.transpose().map_err(|error| invalid(error.to_string()))?.map(|it| (folder.clone(), it)),
            line,
            suppression: Suppression {
                means: Means::Configuration,
                file: repository.name(path),
                line: Some(at),
                reason,
            },
        })
    };
    document.suppress.into_iter().map(rule).collect()
}

impl Rule {
    pub fn matches(&self, finding: &Finding, repository: &Repository) -> bool {
        let is_kernel = |name: &String| {
            let fits = |pattern: Pattern| !finding.kernel.is_empty() && pattern.matches(&finding.kernel);
            device::answers_to(&finding.kernel, name) || Pattern::new(name).is_ok_and(fits)
        };
        let is_in = |site: &Site, (folder, pattern): &(PathBuf, Pattern)| {
            let path = repository.resolve(&site.frame.file);
            let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
            let start = if pattern.as_str().starts_with('/') { Path::new("") } else { folder };
            let mut itself_and_folders = path.strip_prefix(start).into_iter().flat_map(Path::ancestors);
            self.line.is_none_or(|line| line == site.frame.line)
                && itself_and_folders.any(|path| pattern.matches_path_with(path, options))
        };
        self.kind.is_none_or(|kind| kind == finding.kind)
            && self.kernel.as_ref().is_none_or(is_kernel)
            && self.file.as_ref().is_none_or(|file| finding.sites.iter().any(|site| is_in(site, file)))
    }
}
