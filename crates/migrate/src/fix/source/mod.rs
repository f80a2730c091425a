//! The user's CUDA C++, parsed as it is written: macros unexpanded, every `#if` branch present.

mod code;
mod locate;
mod macros;
mod names;
mod specifiers;

use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;
use tree_sitter::{Parser, Tree};

pub use code::Code;

use specifiers::Specifiers;

/// A file that `fix` may read and edit.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// Absolute, with no `.` or `..`.
    pub path: PathBuf,
    /// In whatever encoding it has.
    pub text: Vec<u8>,
}

/// A file and its syntax tree.
pub struct Source {
    pub file: File,
    tree: Tree,
    /// Where macros stand for `__global__`.
    kernel_macros: Vec<usize>,
}

impl Source {
    pub fn parse_all(files: &[File]) -> Vec<Source> {
        let specifiers = Specifiers::of(files);
        files.iter().map(|file| Source::parse(file.clone(), &specifiers)).collect()
    }

    fn parse(file: File, specifiers: &Specifiers) -> Source {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_cuda::LANGUAGE.into()).expect("the grammar suits the parser");
        // Bytes that are not UTF-8 stand only in comments and strings. Blanks keep every offset.
        let mut plain: Vec<u8> = file.text.iter().map(|&byte| if byte.is_ascii() { byte } else { b' ' }).collect();
        let kernel_macros = specifiers.blank(&mut plain);
        Source { kernel_macros, tree: parser.parse(plain, None).expect("parsing has no time limit"), file }
    }

    pub fn root(&self) -> Code<'_> {
        Code { node: self.tree.root_node(), source: self }
    }
}

/// All the files, with an index of what they define and call, by unqualified name.
pub struct Project<'a> {
    pub sources: &'a [Source],
    functions: FxHashMap<&'a str, Vec<Code<'a>>>,
    calls: FxHashMap<&'a str, Vec<Code<'a>>>,
    macros: FxHashMap<&'a str, Vec<Code<'a>>>,
    /// The declarators of functions that are declared apart from their definition, and of variables outside functions.
    declared: FxHashMap<&'a str, Vec<Code<'a>>>,
}

impl<'a> Project<'a> {
    pub fn new(sources: &'a [Source]) -> Project<'a> {
        let [mut functions, mut calls, mut macros, mut declared] = [(); 4].map(|()| FxHashMap::<_, Vec<_>>::default());
        for code in sources.iter().flat_map(|source| source.root().descendants()) {
            let add = |index: &mut FxHashMap<_, Vec<_>>, name: Option<&'a str>, code| {
                name.into_iter().for_each(|name| index.entry(name).or_default().push(code));
            };
            match code.kind() {
                _ if code.is_function() => add(&mut functions, code.declared_name(), code),
                "call_expression" => add(&mut calls, code.callee(), code),
                "preproc_def" | "preproc_function_def" => add(&mut macros, code.field("name").map(Code::text), code),
                "declaration" | "field_declaration" if code.function().is_none() => {
                    code.declarators()
                        .for_each(|declarator| add(&mut declared, declarator.declared_name(), declarator));
                }
                _ => {}
            }
        }
        Project { sources, functions, calls, macros, declared }
    }

    pub fn functions(&self, name: &str) -> &[Code<'a>] {
        self.functions.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn calls(&self, name: &str) -> &[Code<'a>] {
        self.calls.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn macros(&self, name: &str) -> &[Code<'a>] {
        self.macros.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn declared(&self, name: &str) -> &[Code<'a>] {
        self.declared.get(name).map_or(&[], Vec::as_slice)
    }

    /// The calls that may be of this function.
    pub fn callers(&self, function: Code<'a>) -> impl Iterator<Item = Code<'a>> {
        let name = function.declared_name().unwrap_or_default();
        let count = function.parameters().len();
        let declarations = self.declared(name).iter().filter_map(|declarator| declarator.parent()).chain([function]);
        let lists = declarations.map(Code::parameters).filter(|list| list.len() == count);
        let required = lists.map(|list| list.iter().filter(|it| it.kind() == "parameter_declaration").count()).min();
        let fits = move |call: &Code| (required.unwrap_or(count)..=count).contains(&call.arguments().len());
        // A lambda goes by the name of a local variable.
        let home = function.parent().and_then(Code::function).filter(|_| function.is_lambda());
        self.calls(name).iter().copied().filter(fits).filter(move |call| home.is_none_or(|home| home.contains(*call)))
    }

    /// A macro of the project's own that `code` uses, and whose body `is_it`.
    pub fn macro_in(&self, code: Code<'a>, is_it: impl Fn(&str) -> bool) -> Option<Code<'a>> {
        let names = code.descendants().filter(|part| matches!(part.kind(), "identifier" | "type_identifier"));
        let mut definitions = names.flat_map(|name| self.macros(name.text()));
        definitions.find(|definition| definition.field("value").is_some_and(|body| is_it(body.text()))).copied()
    }
}

/// Lines and columns count from 1, and a column that is unknown or past the line's end means its start.
pub fn offset_of(text: &[u8], line: u32, column: u32) -> Option<usize> {
    let mut lines = text.split_inclusive(|&byte| byte == b'\n');
    let start: usize = lines.by_ref().take(line.checked_sub(1)? as usize).map(<[u8]>::len).sum();
    let column = column.saturating_sub(1) as usize;
    Some(start + if column < lines.next()?.trim_ascii_end().len() { column } else { 0 })
}

/// Resolves `.` and `..` by the path's text alone.
pub fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}
