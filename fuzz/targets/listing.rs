//! Listings of Tesla and Fermi machine code, from text to kernels that are ready to run.
#![no_main]

use ir::{Listing, Parameter, Setup};
use machine::Executable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(listing) = Listing::parse("input.sass".into(), String::from_utf8_lossy(bytes).into_owned()) else { return };
    let setup = Setup {
        parameters: (0..4).map(|index| Parameter { offset: 8 * index, size: 8 }).collect(),
        constants: [1, 2, 14, 16].map(|bank| (bank, vec![7; 16])).into(),
    };
    for name in listing.kernel_names() {
        listing.has_narrow_pointers(name);
        if let Some(Ok(kernel)) = listing.kernel(name, &setup) {
            _ = (kernel.frames(ir::Pc(0)), kernel.text(ir::Pc(0)));
            Executable::new(kernel);
        }
    }
});
