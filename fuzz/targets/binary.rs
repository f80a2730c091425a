//! Fat binaries, cubins, executables and archives: in memory as the runtime reads them, and on disk as `audit` does.
#![no_main]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

static FILE: LazyLock<File> = LazyLock::new(|| tempfile::tempfile().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = (fatbin::inspect(bytes), fatbin::needed_libraries(bytes), fatbin::choose_ptx(&[bytes], 75));
    _ = fatbin::ptx_in(bytes, 80);
    for entry in fatbin::entries(bytes).unwrap_or_default() {
        _ = (entry.text(), entry.source(), entry.options(), entry.variant());
    }

    FILE.write_all_at(bytes, 0).and_then(|()| FILE.set_len(bytes.len() as u64)).unwrap();
    for stored in fatbin::containers(&FILE).unwrap_or_default().iter().flat_map(|container| &container.entries) {
        _ = stored.contents(&FILE).map(|contents| fatbin::Cubin::parse(&contents));
    }
    _ = audit::modules(&FILE);
});
