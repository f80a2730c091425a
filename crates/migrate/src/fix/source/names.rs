//! What a name refers to, and where it changes.

use super::{Code, Project};

impl<'a> Code<'a> {
    pub fn declarators(self) -> impl Iterator<Item = Code<'a>> {
        let mut cursor = self.node.walk();
        let nodes: Vec<_> = self.node.children_by_field_name("declarator", &mut cursor).collect();
        nodes.into_iter().map(move |node| Code { node, ..self })
    }

    /// Itself, then the declarators inside it, down to the name.
    fn layers(self) -> impl Iterator<Item = Code<'a>> {
        std::iter::successors(Some(self), |outer| match outer.kind() {
            "reference_declarator" | "parenthesized_declarator" => outer.children().pop(),
            _ => outer.field("declarator"),
        })
    }

    pub fn declared_name(self) -> Option<&'a str> {
        let name = self.layers().last()?.last_name();
        matches!(name.kind(), "identifier" | "field_identifier").then(|| name.text())
    }

    /// How many subscripts or stars lead from a declarator to its declaration's type.
    pub fn indirections(self) -> usize {
        self.layers().filter(|layer| matches!(layer.kind(), "pointer_declarator" | "array_declarator")).count()
    }

    pub fn has_layer(self, kind: &str) -> bool {
        self.layers().any(|layer| layer.kind() == kind)
    }

    /// Whether the declaration that a declarator is part of has this word in front.
    pub fn is_declared(self, word: &str) -> bool {
        let Some(declaration) = self.parent() else { return false };
        let end = declaration.declarators().next().unwrap_or(self).range().start;
        self.text_of(declaration.range().start..end)
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|w| w == word)
    }

    /// The variable at the root of `a[i].b`, `*p` and the like, and the number of subscripts and stars on the way.
    pub fn root_variable(self) -> Option<(Code<'a>, usize)> {
        match self.bare() {
            name if name.kind() == "identifier" => Some((name, 0)),
            outer if matches!(outer.kind(), "subscript_expression" | "pointer_expression" | "field_expression") => {
                let (name, depth) = outer.field("argument")?.root_variable()?;
                Some((name, depth + usize::from(outer.operator() != ".")))
            }
            _ => None,
        }
    }

    /// What an assignment, an increment or `&` may change.
    pub fn target(self) -> Option<Code<'a>> {
        match self.kind() {
            "assignment_expression" => self.field("left"),
            "update_expression" => self.field("argument"),
            "pointer_expression" if self.operator() == "&" => self.field("argument"),
            _ => None,
        }
    }
}

impl<'a> Project<'a> {
    /// The declarator of the variable or the parameter that an identifier names.
    pub fn declarator(&self, name: Code<'a>) -> Option<Code<'a>> {
        let local = name.ancestors().find_map(|scope| {
            let declarations = match scope.kind() {
                "function_definition" => scope.parameters(),
                "template_declaration" => scope.field("parameters").map_or(Vec::new(), Code::children),
                _ if scope.is_block() || scope.is_loop() => scope.children(),
                _ => Vec::new(),
            };
            // What an `#if` declares is in the scope around it.
            let inside = |code: Code<'a>| match code.kind().starts_with("preproc_if") && code.function().is_some() {
                true => code.descendants().collect(),
                false => vec![code],
            };
            let declarations =
                declarations.into_iter().flat_map(inside).filter(|code| code.kind().ends_with("declaration"));
            let earlier = declarations.flat_map(Code::declarators).filter(|d| d.range().start <= name.range().start);
            earlier.filter(|declarator| declarator.declared_name() == Some(name.text())).last()
        });
        local.or(self.declared(name.text()).first().copied())
    }

    /// The expressions in `scope` that may change a variable itself, as against what it points to.
    pub fn changes(&self, declarator: Code<'a>, scope: Code<'a>) -> Vec<Code<'a>> {
        let is_it = |target: Code<'a>| {
            target.root_variable().is_some_and(|(name, depth)| {
                Some(name.text()) == declarator.declared_name()
                    && (depth == 0 || declarator.has_layer("array_declarator"))
                    && self.declarator(name) == Some(declarator)
            })
        };
        let takes_reference = |call: Code<'a>, index: usize| {
            let callee = call.callee().unwrap_or_default();
            let mut parameters =
                self.functions(callee).iter().filter_map(|f| f.parameters().get(index)?.field("declarator"));
            !self.macros(callee).is_empty() && self.macros(callee).iter().any(|m| m.text().contains('='))
                || parameters
                    .any(|parameter| parameter.has_layer("reference_declarator") && !parameter.is_declared("const"))
        };
        let changes = |code: &Code<'a>| match code.kind() {
            "call_expression" => {
                (0..).zip(code.arguments()).any(|(i, given)| is_it(given) && takes_reference(*code, i))
            }
            "gnu_asm_output_operand" => code.field("value").is_some_and(is_it),
            _ => code.target().is_some_and(is_it),
        };
        scope.descendants().filter(changes).collect()
    }

    /// Whether `condition` has the same value after `statement` as before it.
    pub fn is_stable(&self, condition: Code<'a>, statement: Code<'a>) -> bool {
        let names = condition.descendants().filter(|part| part.kind() == "identifier");
        let mut variables = names.filter_map(|name| self.declarator(name));
        !condition.has_effects()
            && !condition.touches_memory()
            && variables
                .all(|variable| !variable.is_declared("__shared__") && self.changes(variable, statement).is_empty())
    }

    /// The type of an array's element or a pointer's target, without qualifiers, if a declaration spells it out.
    pub fn type_of(&self, place: Code<'a>) -> Option<String> {
        let (name, depth) = place.root_variable()?;
        let declarator = self.declarator(name)?;
        let ty = declarator.parent()?.field("type")?;
        let is_member = std::iter::successors(Some(place.bare()), |outer| outer.field("argument").map(Code::bare))
            .any(|part| part.kind() == "field_expression");
        (!is_member && declarator.indirections() == depth && ty.kind() != "placeholder_type_specifier")
            .then(|| ty.one_line())
    }
}
