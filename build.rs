//! Builds the libraries that stand in for the CUDA runtime, which the executable carries inside it.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rattler_conda_types::{Channel, ChannelConfig};

const STAND_IN: &str = "libwarpcheck_cuda.so";
const SONAMES: [&str; 9] = [
    "libcudart.so.12",
    "libcudart.so.13",
    "libcuda.so.1",
    "libcuda.so",
    "libcublas.so.12",
    "libcublas.so.13",
    "libcublasLt.so.12",
    "libcublasLt.so.13",
    "libcurand.so.10",
];
/// The code of the runtimes' aliases.
const VERSIONED_CALLS: &str = "crates/cuda/src/runtime/version.c";

fn main() {
    for input in ["build.rs", "crates", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let platform = [variable("CARGO_CFG_TARGET_ARCH"), variable("CARGO_CFG_TARGET_OS")];
    if platform != ["x86_64", "linux"] {
        return println!("cargo::error=warpcheck runs only on x86-64 Linux");
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        // Linting links nothing, so it is spared minutes of building.
        SONAMES.iter().chain([&STAND_IN]).for_each(|name| fs::write(out.join(name), "").expect("OUT_DIR is writable"));
    } else {
        build_stand_in(&out);
        SONAMES.iter().for_each(|soname| build_alias(&out, soname));
    }

    let mut hasher = DefaultHasher::new();
    for name in SONAMES.iter().chain([&STAND_IN]) {
        hasher.write(&fs::read(out.join(name)).expect("the library was just built"));
    }
    println!("cargo::rustc-env=STAND_IN_HASH={:016x}", hasher.finish());

    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(out));
    println!("cargo::rustc-env=CONDA_FORGE_URL={}", channel.base_url.as_str());
}

/// Stable Cargo cannot depend on a shared library, so a second Cargo builds it.
fn build_stand_in(out: &Path) {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    let folder = out.join("target");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--package", "warpcheck-cuda", "--lib", "--target", &target]);
    cargo.arg("--target-dir").arg(&folder).args((profile == "release").then_some("--release"));
    // Sharing the outer Cargo's build folder would mean waiting for its lock for ever.
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder);
    run(&mut cargo);
    fs::copy(folder.join(target).join(profile).join(STAND_IN), out.join(STAND_IN)).expect("Cargo built the stand-in");
}

/// Programs ask for the runtime by soname and symbol version, and rustc can give a library neither. An alias has both,
/// and next to no code. It depends on the stand-in, so that `dlsym` on a `dlopen`ed runtime finds our functions too.
fn build_alias(out: &Path, soname: &str) {
    let script = format!("{soname}.map");
    fs::write(out.join(&script), format!("{soname} {{ *; }};\n")).expect("OUT_DIR is writable");
    let mut cc = Command::new(env::var("RUSTC_LINKER").unwrap_or("cc".into()));
    cc.current_dir(out).args(["-shared", "-nostdlib", "-o", soname]);
    if let Some(major) = soname.strip_prefix("libcudart.so.") {
        cc.args(["-O2", "-fPIC", &format!("-DMAJOR={major}")]);
        cc.arg(Path::new(&variable("CARGO_MANIFEST_DIR")).join(VERSIONED_CALLS));
    }
    cc.arg(format!("-Wl,-soname,{soname},--version-script,{script},-rpath,$ORIGIN,--no-as-needed"));
    run(cc.args(["-L.", &format!("-l:{STAND_IN}")]));
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
