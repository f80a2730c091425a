//! Linking: one namespace over several PTX files, and the variables that live in global memory.

use std::sync::{Arc, OnceLock};

use ptx::{Initializer, Linkage, Name, StateSpace};
use rustc_hash::FxHashMap;

use crate::lower::{self, CallGraph};
use crate::{Kernel, Type, Unit};

/// Pointers to functions point here, where no memory is.
const CODE_ADDRESSES: u64 = 0x0f30_0000_0000;
/// For all the variables in global memory together.
const MAX_GLOBAL_BYTES: u64 = 16 << 30;

/// PTX that parses, and yet makes no sense.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// An index into the program's units.
    pub unit: usize,
    pub position: ptx::Position,
    pub message: String,
}

/// A variable in global or constant memory.
#[derive(Clone, Debug)]
pub struct Global {
    pub name: String,
    pub size: u64,
    pub managed: bool,
    pub constant: bool,
    /// 0 until the program is placed.
    pub address: u64,
    definition: Item,
}

/// A function or a variable, by its unit and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Item {
    pub unit: usize,
    pub index: usize,
}

/// What a name at module level stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Symbol {
    Function(Item),
    /// An index into the program's globals.
    Global(usize),
    /// Any other variable at module level.
    Variable(Item),
}

/// PTX files that are linked together, from which kernels are lowered.
#[derive(Debug)]
pub struct Program {
    pub(crate) units: Arc<[Unit]>,
    globals: Vec<Global>,
    /// Keyed by unit for internal names, and by `None` for those that all units see.
    symbols: FxHashMap<(Option<usize>, Name), Symbol>,
    call_graph: OnceLock<CallGraph>,
}

impl Program {
    pub fn link(units: Vec<Unit>) -> Result<Program, Error> {
        let units: Arc<[Unit]> = units.into();
        let mut program = Program {
            units: units.clone(),
            globals: Vec::new(),
            symbols: Default::default(),
            call_graph: OnceLock::new(),
        };
        for (unit, Unit { module, .. }) in units.iter().enumerate() {
            if module.address_size != 64 {
                let message = "only PTX with `.address_size 64` is modelled".into();
                return Err(Error { unit, position: ptx::Position { line: 1, column: 1 }, message });
            }
            for (index, function) in module.functions.iter().enumerate().filter(|(_, f)| f.body.is_some()) {
                let symbol = Symbol::Function(Item { unit, index });
                program.symbols.entry(key(unit, function.linkage, &function.name)).or_insert(symbol);
            }
            for (index, variable) in module.variables.iter().enumerate() {
                program.define(Item { unit, index }, variable)?;
            }
            for (alias, function) in &module.aliases {
                let symbol = program.symbol(unit, function);
                program.symbols.extend(symbol.map(|symbol| ((None, alias.clone()), symbol)));
            }
        }
        let mut bytes = 0;
        for Global { size, definition, .. } in &program.globals {
            bytes += size;
            if bytes > MAX_GLOBAL_BYTES {
                let message =
                    format!("the variables are larger than the limit of {} GiB in all", MAX_GLOBAL_BYTES >> 30);
                return Err(Error { unit: definition.unit, position: program.variable(*definition).position, message });
            }
        }
        Ok(program)
    }

    fn define(&mut self, item: Item, variable: &ptx::Variable) -> Result<(), Error> {
        let in_memory = matches!(variable.space, StateSpace::Global | StateSpace::Const) && !is_opaque(variable);
        let owner = if in_memory { variable.linkage } else { Linkage::Internal };
        let key = key(item.unit, owner, &variable.name);
        if owner == Linkage::Extern || self.symbols.contains_key(&key) {
            return Ok(());
        }
        let symbol = if in_memory {
            let size = lower::size_of(variable).map_err(|message| Error {
                unit: item.unit,
                position: variable.position,
                message,
            })?;
            let name = variable.name.to_string();
            self.globals.push(Global {
                name,
                size: size.into(),
                managed: variable.managed,
                constant: variable.space == StateSpace::Const,
                address: 0,
                definition: item,
            });
            Symbol::Global(self.globals.len() - 1)
        } else {
            Symbol::Variable(item)
        };
        self.symbols.insert(key, symbol);
        Ok(())
    }

    /// Gives each global its address. This comes before images and kernels, which hold those addresses.
    pub fn place<E>(&mut self, mut allocate: impl FnMut(&Global) -> Result<u64, E>) -> Result<(), E> {
        for global in &mut self.globals {
            global.address = allocate(global)?;
        }
        Ok(())
    }

    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    /// The bytes with which `global` starts; zeros follow them.
    pub fn image(&self, global: &Global) -> Result<Vec<u8>, Error> {
        let unit = global.definition.unit;
        let variable = self.variable(global.definition);
        let error = |message| Error { unit, position: variable.position, message };
        let Some(ty) = Type::named(&variable.ty) else { return Ok(Vec::new()) };
        let mut image = Vec::new();
        for element in &variable.initializer {
            let bits = match element {
                Initializer::Literal(literal) => lower::literal_bits(*literal, ty),
                Initializer::Address { symbol, offset, byte, .. } => {
                    let base = match self.symbol(unit, symbol) {
                        Some(Symbol::Function(item)) => function_address(item),
                        Some(Symbol::Global(index)) => self.globals[index].address,
                        // A pure virtual function, or one from a library: calling it is refused.
                        None if self.declares_function(unit, symbol) => CODE_ADDRESSES,
                        _ => return Err(error(format!("`{symbol}` has no address to initialise a variable with"))),
                    };
                    base.wrapping_add_signed(*offset) >> (8 * byte.unwrap_or(0).min(7))
                }
            };
            image.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        }
        if image.len() as u64 > global.size {
            return Err(error(format!("`{}` has more initial values than elements", variable.name)));
        }
        Ok(image)
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.functions().map(|item| self.function(item)).filter(|f| f.is_kernel).map(|f| f.name.as_str())
    }

    /// Lowers the kernel with this mangled name, if there is one.
    pub fn kernel(&self, name: &str) -> Option<Result<Kernel, Error>> {
        (0..self.units.len()).find_map(|unit| match self.symbol(unit, name)? {
            Symbol::Function(item) if self.function(item).is_kernel => Some(lower::kernel(self, item)),
            _ => None,
        })
    }

    pub(crate) fn symbol(&self, unit: usize, name: &str) -> Option<Symbol> {
        [Some(unit), None].into_iter().find_map(|owner| self.symbols.get(&(owner, name.into()))).copied()
    }

    pub(crate) fn declares_function(&self, unit: usize, name: &str) -> bool {
        self.units[unit].module.functions.iter().any(|function| function.name == name)
    }

    /// Every function that has a body.
    pub(crate) fn functions(&self) -> impl Iterator<Item = Item> {
        self.units.iter().enumerate().flat_map(|(unit, Unit { module, .. })| {
            let defined = module.functions.iter().enumerate().filter(|(_, function)| function.body.is_some());
            defined.map(move |(index, _)| Item { unit, index })
        })
    }

    pub(crate) fn function(&self, item: Item) -> &ptx::Function {
        &self.units[item.unit].module.functions[item.index]
    }

    pub(crate) fn variable(&self, item: Item) -> &ptx::Variable {
        &self.units[item.unit].module.variables[item.index]
    }

    pub(crate) fn call_graph(&self) -> &CallGraph {
        self.call_graph.get_or_init(|| CallGraph::of(self))
    }
}

pub(crate) fn function_address(item: Item) -> u64 {
    CODE_ADDRESSES + ((item.unit as u64) << 24) + 8 * (item.index as u64 + 1)
}

fn key(unit: usize, linkage: Linkage, name: &Name) -> (Option<usize>, Name) {
    ((linkage == Linkage::Internal).then_some(unit), name.clone())
}

fn is_opaque(variable: &ptx::Variable) -> bool {
    matches!(variable.ty.as_str(), "surfref" | "samplerref")
}
