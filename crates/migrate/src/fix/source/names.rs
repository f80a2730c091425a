//! What a name refers to, and where it changes.

use super::{Code, Project};

const BUILT_IN: [&str; 5] = ["warpSize", "threadIdx", "blockIdx", "blockDim", "gridDim"];

fn names_in(expression: Code) -> impl Iterator<Item = Code> {
    expression.descendants().filter(|part| part.kind() == "identifier")
}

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
        if self.is_lambda() {
            return self.parent().filter(|outer| outer.kind() == "init_declarator")?.declared_name();
        }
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

    /// Whether a declarator is of a value that nothing can change.
    fn is_constant(self) -> bool {
        let is_value = self.indirections() == 0 && !self.has_layer("reference_declarator");
        self.is_template_parameter() || is_value && (self.is_declared("const") || self.is_declared("constexpr"))
    }

    pub fn is_template_parameter(self) -> bool {
        self.ancestors().nth(2).is_some_and(|list| list.kind() == "template_parameter_list")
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
                "function_definition" | "lambda_expression" => scope.parameters(),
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

    /// Whether a variable may change where [`Project::changes`] does not see it: through a pointer or a reference, by a
    /// method or in a lambda. Only a local variable that is used as a plain value cannot.
    pub fn escapes(&self, variable: Code<'a>) -> bool {
        let Some(function) = variable.function() else { return true };
        if variable.has_layer("reference_declarator")
            || variable.has_layer("array_declarator")
            || ["__shared__", "static", "volatile"].iter().any(|it| variable.is_declared(it))
        {
            return true;
        }
        let is_it = |name: &Code<'a>| {
            name.kind() == "identifier" && Some(name.text()) == variable.declared_name() && !variable.contains(*name)
        };
        function.descendants().filter(is_it).any(|name| {
            let is_same_object = |outer: &Code<'a>| outer.bare() != *outer || outer.operator() == ".";
            let object = name.ancestors().skip(1).take_while(is_same_object).last().unwrap_or(name);
            let Some(user) = object.parent() else { return true };
            match user.kind() {
                "pointer_expression" => user.operator() == "&",
                "argument_list" => !user.parent().is_some_and(|call| self.takes_values(call)),
                "init_declarator" => user.has_layer("reference_declarator"),
                "call_expression" | "initializer_list" | "gnu_asm_output_operand" => true,
                "conditional_expression" => {
                    user.field("condition") != Some(object)
                        && user.statement().is_some_and(|it| it.text().contains('&'))
                }
                _ => user.target() == Some(object) && name.function() != Some(function),
            }
        })
    }

    /// Whether a call is known to leave its arguments as they are.
    fn takes_values(&self, call: Code<'a>) -> bool {
        let Some(name) = call.callee() else { return false };
        let may_change = |parameter: Code<'a>| parameter.text().contains('&') && !parameter.text().starts_with("const");
        let is_built_in = name.starts_with("__")
            || name.starts_with("atomic")
            || ["min", "max", "abs", "printf", "int", "static_cast"].contains(&name);
        (is_built_in || !self.functions(name).is_empty())
            && !self.functions(name).iter().flat_map(|function| function.parameters()).any(may_change)
    }

    /// Whether `condition` has the same value if it is evaluated twice in a row.
    pub fn is_repeatable(&self, condition: Code<'a>) -> bool {
        let is_quiet = |name: Code<'a>| match self.declarator(name) {
            Some(variable) => !variable.is_declared("__shared__") && !variable.is_declared("volatile"),
            None => self.macros(name.text()).is_empty() || self.stands_for_only(name.text(), &BUILT_IN),
        };
        !condition.has_effects() && !condition.touches_memory() && names_in(condition).all(is_quiet)
    }

    /// Whether `condition` has the same value after `statement` as before it.
    pub fn is_stable(&self, condition: Code<'a>, statement: Code<'a>) -> bool {
        let stays = |name: Code<'a>| match self.declarator(name) {
            Some(variable) if variable.is_constant() => true,
            Some(variable) => !self.escapes(variable) && self.changes(variable, statement).is_empty(),
            None => self.stands_for_only(name.text(), &BUILT_IN),
        };
        self.is_repeatable(condition) && names_in(condition).all(stays)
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
