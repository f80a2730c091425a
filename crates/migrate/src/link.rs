//! From the text of one PTX file to a program whose kernels can be lowered.

use std::convert::Infallible;

use ir::{Program, Unit};
use report::NoVerdict;

/// `name` stands for the file in messages, and `inspect` is shown its syntax tree.
pub fn program(name: &str, text: String, inspect: impl FnOnce(&ptx::Module)) -> Result<Program, NoVerdict> {
    let unreadable =
        |line: u32, cause: &str| NoVerdict::new(format!("cannot read the PTX of `{name}`: line {line}: {cause}"));
    let module = ptx::parse(&text).map_err(|error| unreadable(error.position.line, &error.message))?;
    inspect(&module);
    let mut program = Program::link(vec![Unit::new(name.into(), text, module)])
        .map_err(|error| unreadable(error.position.line, &error.message))?;
    // Far from each other, and from what a sample's arguments point to.
    let mut addresses = (0x4000_0000..).map(|high: u64| high << 32);
    let Ok(()) = program.place(|_| Ok::<_, Infallible>(addresses.next().unwrap_or_default()));
    Ok(program)
}
