//! Kernels and functions: their signatures, and the blocks and labels of their bodies.

use compact_str::format_compact;

use super::{Parser, Result};
use crate::lexer::TokenKind;
use crate::{Function, Linkage, Name, Statement, Variable};

impl Parser<'_> {
    pub(super) fn function(&mut self, linkage: Linkage) -> Result<Function> {
        let mut function = self.signature(linkage)?;
        if self.at("{") {
            self.lines.start_function();
            function.body = Some(self.block()?);
        } else if !self.eat(";") {
            return self.expected("`{` or `;`");
        }
        Ok(function)
    }

    fn signature(&mut self, linkage: Linkage) -> Result<Function> {
        let keyword = self.advance();
        let is_kernel = keyword.text == ".entry";
        if self.at(".attribute") {
            self.attributes()?;
        }
        Ok(Function {
            is_kernel,
            linkage,
            returns: if is_kernel { Vec::new() } else { self.parameters()? },
            name: self.word()?.into(),
            params: self.parameters()?,
            directives: self.directives()?,
            body: None,
            position: keyword.position,
        })
    }

    fn parameters(&mut self) -> Result<Vec<Variable>> {
        if self.eat("(") { self.list_until(")", Self::parameter) } else { Ok(Vec::new()) }
    }

    fn directives(&mut self) -> Result<Vec<(Name, Vec<u32>)>> {
        let mut directives = Vec::new();
        while self.token.kind == TokenKind::Dotted {
            if self.at(".pragma") {
                self.pragma()?;
                continue;
            }
            let name = self.advance().text[1..].into();
            let values = if self.token.kind == TokenKind::Number { self.separated(Self::count)? } else { Vec::new() };
            directives.push((name, values));
        }
        Ok(directives)
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.eat("}") {
            self.statement(&mut statements)?;
        }
        // Calls and inline assembly make thousands of small blocks.
        statements.shrink_to_fit();
        Ok(statements)
    }

    fn statement(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        match (self.token.kind, self.token.text) {
            (TokenKind::Word, _) => {
                let first = self.advance();
                if self.eat(":") {
                    statements.extend(self.labelled(first.text.into())?);
                } else {
                    statements.push(Statement::Instruction(self.instruction(None, first.text, first.position)?));
                }
            }
            (_, ".loc") => self.location()?,
            (_, "@") => statements.push(Statement::Instruction(self.guarded_instruction()?)),
            (_, "{") => statements.push(Statement::Block(self.nested(Self::block)?)),
            (_, ".pragma") => self.pragma()?,
            (_, ".file") => self.file()?,
            (_, ".target") => self.target().map(drop)?,
            (TokenKind::Dotted, _) => self.local_declaration(statements)?,
            _ => return self.expected("an instruction or `}`"),
        }
        Ok(())
    }

    fn local_declaration(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        let linkage = self.linkage();
        if self.at(".func") {
            // Inline assembly declares what it calls on the spot, but functions belong to the module.
            let function = self.signature(linkage)?;
            self.module.functions.push(function);
            return self.expect(";");
        }
        let variables = self.variables(linkage, "an instruction or a declaration")?;
        statements.extend(variables.into_iter().map(Statement::Variable));
        Ok(())
    }

    /// What follows `name:`. Prototypes and lists of callees only help the assembler, and are dropped.
    fn labelled(&mut self, name: Name) -> Result<Option<Statement>> {
        if self.eat(".branchtargets") {
            let labels = self.list_until(";", Self::branch_targets)?.concat();
            Ok(Some(Statement::BranchTargets { name, labels }))
        } else if self.eat(".calltargets") {
            self.list_until(";", Self::word).map(|_| None)
        } else if self.at(".callprototype") {
            self.signature(Linkage::Internal)?;
            self.expect(";").map(|()| None)
        } else {
            Ok(Some(Statement::Label(name)))
        }
    }

    /// One label, or `L<3>` for `L0, L1, L2`.
    fn branch_targets(&mut self) -> Result<Vec<Name>> {
        let position = self.token.position;
        let label = self.word()?;
        let Some(count) = self.range()? else { return Ok(vec![label.into()]) };
        self.expand(count.into(), size_of::<Name>() + label.len(), position, "this range of labels")?;
        Ok((0..count).map(|number| format_compact!("{label}{number}")).collect())
    }
}
