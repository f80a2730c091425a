//! The syntax tree. Names, opcodes and modifiers stay text: their meaning belongs to the `ir` crate.

use std::collections::BTreeMap;

/// An identifier, an opcode or a modifier, as written.
pub type Name = compact_str::CompactString;

/// A place in the PTX text; both numbers start at 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// One PTX file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    /// The ISA version, as major and minor.
    pub version: (u32, u32),
    /// The number in `.target`: 75 for `sm_75`.
    pub target: u32,
    pub address_size: u32,
    /// The paths that `.file` declares, by number.
    pub files: BTreeMap<u32, String>,
    /// The distinct `.loc` entries, which instructions refer to by index.
    pub locations: Vec<SourceLocation>,
    pub variables: Vec<Variable>,
    /// Declarations and definitions, in the order written; one name may stand twice.
    pub functions: Vec<Function>,
    /// `.alias` pairs: the alias, then the function it stands for.
    pub aliases: Vec<(Name, Name)>,
}

/// One frame of an inline chain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation {
    pub file: u32,
    /// 0 where the compiler knows no line.
    pub line: u32,
    pub column: u32,
    /// The mangled name of the inlined function that holds this line.
    pub function: Option<Name>,
    /// The call that was inlined: always an earlier index into [`Module::locations`].
    pub inlined_at: Option<u32>,
}

/// Which modules can see a function or a variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Internal,
    Visible,
    /// `.weak` or `.common`.
    Weak,
    Extern,
}

/// The kind of storage that a variable is declared in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
    Tex,
}

/// One declared name; `.reg .b32 a, b;` gives two.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: Name,
    pub space: StateSpace,
    pub linkage: Linkage,
    /// The element type without its dot: `b8`, `pred`, `texref`.
    pub ty: Name,
    /// 2, 4 or 8 after `.v2`, `.v4` or `.v8`; otherwise 1.
    pub vector: u32,
    pub align: Option<u32>,
    /// Array dimensions, outermost first; `[]` is 0, unless an initializer gives it a length.
    pub dimensions: Vec<u64>,
    /// `%r<5>` has the name `%r` and the range 5.
    pub range: Option<u32>,
    pub managed: bool,
    /// The initial elements, with nested braces flattened and the gaps filled. Any after the last are zero.
    pub initializer: Vec<Initializer>,
    pub position: Position,
}

/// One element of a variable's initial value.
#[derive(Clone, Debug, PartialEq)]
pub enum Initializer {
    Literal(Literal),
    /// `name`, `generic(name)+4`, or one byte of either, as in `0xFF00(generic(name))`.
    Address {
        symbol: Name,
        offset: i64,
        generic: bool,
        byte: Option<u8>,
    },
}

/// A constant, with constant expressions and `WARP_SZ` already folded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(i64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// The bits of a `0d` or decimal literal.
    Double(u64),
}

/// A kernel or a device function, declared or defined.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub name: Name,
    /// `.entry`, as opposed to `.func`.
    pub is_kernel: bool,
    pub linkage: Linkage,
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
    /// Directives before the body, without their dot: `.maxntid 256, 1, 1` is `("maxntid", [256, 1, 1])`.
    pub directives: Vec<(Name, Vec<u32>)>,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement>>,
    pub position: Position,
}

/// One item in the body of a function.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Instruction(Instruction),
    Label(Name),
    Variable(Variable),
    /// A brace-enclosed scope for names and labels.
    Block(Vec<Statement>),
    /// `name: .branchtargets a, b;`
    BranchTargets {
        name: Name,
        labels: Vec<Name>,
    },
}

/// An opcode with its guard, modifiers and operands.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub guard: Option<Guard>,
    /// `ld` in `ld.shared::cta.v2.f32`.
    pub opcode: Name,
    /// `shared::cta`, `v2` and `f32` in the same, in the order written.
    pub modifiers: Vec<Name>,
    pub operands: Vec<Operand>,
    pub position: Position,
    /// The `.loc` in force, as an index into [`Module::locations`].
    pub location: Option<u32>,
}

/// The `@p` or `@!p` before an instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub predicate: Name,
    pub negated: bool,
}

/// An instruction's operand, by its form alone.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A register, variable, function or label, with any selector kept: `%tid.x`, `%r1.b0`.
    Name(Name),
    /// `name+8`, or `name[8]` with the index unscaled, outside an address.
    Offset(Name, i64),
    Literal(Literal),
    /// `!p`
    Not(Name),
    /// `-a`, as video instructions allow.
    Minus(Name),
    /// `_`
    Sink,
    /// `d|p`
    Pair(Box<Operand>, Box<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`: the results or arguments of a call.
    List(Vec<Operand>),
    /// `[base+offset]`, or `[offset]` alone.
    Address {
        base: Option<Name>,
        offset: i64,
    },
    /// `[handle, {x, y}]`, of textures, surfaces and tensor maps.
    Coordinates(Vec<Operand>),
}
