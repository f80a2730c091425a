//! PTX, from text to kernels that are ready to run.
#![no_main]

use ir::{Program, Unit};
use machine::Executable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let Ok(module) = ptx::parse(&text) else { return };
    let Ok(mut program) = Program::link(vec![Unit::new("input.ptx".into(), text, module)]) else { return };
    _ = program.place(|_| Ok::<_, ()>(1 << 40));
    for global in program.globals() {
        _ = program.image(global);
    }
    for kernel in program.kernel_names().filter_map(|name| program.kernel(name)?.ok()) {
        _ = (kernel.frames(ir::Pc(0)), kernel.text(ir::Pc(0)), ir::demangle(&kernel.name));
        ir::parameter_types(&kernel.name);
        Executable::new(kernel);
    }
});
