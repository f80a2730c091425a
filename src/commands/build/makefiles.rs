//! What can be read off makefiles without running Make: their plain assignments, and the files that they include.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

/// `NAME = VALUE`, with any of Make's operators.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split('#').next()?.split_once('=')?;
    Some((left.trim_end_matches([':', '?', '+']).split_whitespace().last()?, value.trim()))
}

/// The files that `makefile` includes, however deeply. Make looks for all of them from the folder that it runs in.
pub fn included(makefile: &Path) -> BTreeSet<PathBuf> {
    let folder = makefile.parent().unwrap_or(makefile);
    let mut variables = HashMap::from([("CURDIR".to_owned(), ".".to_owned()), ("PWD".into(), ".".into())]);
    let mut found = BTreeSet::new();
    follow(makefile, folder, &mut variables, &mut found);
    found
}

fn follow(file: &Path, folder: &Path, variables: &mut HashMap<String, String>, found: &mut BTreeSet<PathBuf>) {
    for line in text(file).lines() {
        let line = expanded(line.split('#').next().unwrap_or_default(), variables);
        let mut words = line.split_whitespace();
        if let Some("include" | "-include" | "sinclude") = words.next() {
            for name in words {
                let from_home = name.strip_prefix("~/").zip(dirs::home_dir()).map(|(rest, home)| home.join(rest));
                let path = from_home.unwrap_or_else(|| folder.join(name));
                if let Some(path) = shortened(&path).filter(|path| path.is_file() && found.insert(path.clone())) {
                    follow(&path, folder, variables, found);
                }
            }
        } else if let Some((name, value)) = assignment(&line).filter(|(_, value)| !value.contains(['$', ' '])) {
            variables.insert(name.into(), value.into());
        }
    }
}

/// Without links or needless steps, and relative if it is in the current folder.
fn shortened(path: &Path) -> Option<PathBuf> {
    let path = path.canonicalize().ok()?;
    Some(path.strip_prefix(std::env::current_dir().ok()?).unwrap_or(&path).into())
}

fn expanded(line: &str, variables: &HashMap<String, String>) -> String {
    let mut parts = line.split('$');
    let start = parts.next().unwrap_or_default().to_owned();
    let expand = |part: &str| {
        let (name, rest) = part.strip_prefix(['(', '{'])?.split_once([')', '}'])?;
        Some(format!("{}{rest}", variables.get(name)?))
    };
    parts.fold(start, |line, part| line + &expand(part).unwrap_or(format!("${part}")))
}

pub fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
