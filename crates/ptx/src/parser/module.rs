//! The top level: the header, then directives, variables and functions in any order.

use super::{Parser, Result, error};
use crate::lexer::TokenKind;
use crate::{Linkage, Module};

impl Parser<'_> {
    pub fn module(mut self) -> Result<Module> {
        self.module.version = self.version()?;
        self.module.target = self.target()?;
        self.module.address_size = self.address_size()?;
        while self.token.kind != TokenKind::End {
            self.item()?;
        }
        self.name_inlined_functions()?;
        Ok(self.module)
    }

    fn version(&mut self) -> Result<(u32, u32)> {
        self.expect(".version")?;
        let numbers = self.token.text.split_once('.').map(|(major, minor)| (major.parse(), minor.parse()));
        let Some((Ok(major), Ok(minor))) = numbers else { return self.expected("a version such as `8.8`") };
        self.advance();
        Ok((major, minor))
    }

    pub(super) fn target(&mut self) -> Result<u32> {
        self.expect(".target")?;
        let position = self.token.position;
        let architecture = self.separated(Self::word)?.into_iter().find_map(|word| {
            let number = word.strip_prefix("sm_").or_else(|| word.strip_prefix("compute_"))?;
            number.trim_end_matches(char::is_alphabetic).parse().ok()
        });
        architecture.map_or_else(|| error(position, "`.target` names no architecture, such as `sm_75`"), Ok)
    }

    fn address_size(&mut self) -> Result<u32> {
        match self.eat(".address_size") {
            false => Ok(32),
            true if self.at("32") || self.at("64") => self.count(),
            true => self.expected("`32` or `64`"),
        }
    }

    fn item(&mut self) -> Result<()> {
        match self.token.text {
            ".file" => self.file(),
            ".loc" => self.location(),
            ".section" => self.section(),
            ".pragma" => self.pragma(),
            ".alias" => self.alias(),
            // A later `.target` only changes which instructions the assembler allows.
            ".target" => self.target().map(drop),
            _ => {
                let linkage = self.linkage();
                if self.at(".entry") || self.at(".func") {
                    let function = self.function(linkage)?;
                    self.module.functions.push(function);
                } else {
                    let variables = self.variables(linkage, "a function, a variable or a directive")?;
                    self.module.variables.extend(variables);
                }
                Ok(())
            }
        }
    }

    pub(super) fn linkage(&mut self) -> Linkage {
        let linkage = match self.token.text {
            ".visible" => Linkage::Visible,
            ".weak" | ".common" => Linkage::Weak,
            ".extern" => Linkage::Extern,
            _ => return Linkage::Internal,
        };
        self.advance();
        linkage
    }

    /// Pragmas are hints to the assembler, and are dropped.
    pub(super) fn pragma(&mut self) -> Result<()> {
        self.expect(".pragma")?;
        self.separated(Self::string)?;
        self.expect(";")
    }

    fn alias(&mut self) -> Result<()> {
        self.expect(".alias")?;
        let alias = self.word()?;
        self.expect(",")?;
        let function = self.word()?;
        self.module.aliases.push((alias.into(), function.into()));
        self.expect(";")
    }
}
