//! The names of nvcc's flags, as far as it takes them to tell a flag's value from a file.

/// The flags that have a value, by their short and long names.
const VALUED: &[(&str, &str)] = &[
    ("-o", "--output-file"),
    ("-odir", "--output-directory"),
    ("-MF", "--dependency-output"),
    ("-MT", "--dependency-target-name"),
    ("-include", "--pre-include"),
    ("-l", "--library"),
    ("-D", "--define-macro"),
    ("-U", "--undefine-macro"),
    ("-I", "--include-path"),
    ("-isystem", "--system-include"),
    ("-L", "--library-path"),
    ("-optf", "--options-file"),
    ("-x", "--x"),
    ("-std", "--std"),
    ("-m", "--machine"),
    ("-O", "--optimize"),
    ("-arch", "--gpu-architecture"),
    ("-arch", "--cuda-gpu-arch"),
    ("-code", "--gpu-code"),
    ("-gencode", "--generate-code"),
    ("-rdc", "--relocatable-device-code"),
    ("-cudart", "--cudart"),
    ("-cudadevrt", "--cudadevrt"),
    ("-compress-mode", "--compress-mode"),
    ("-default-stream", "--default-stream"),
    ("-ccbin", "--compiler-bindir"),
    ("-arbin", "--archiver-binary"),
    ("-ldir", "--libdevice-directory"),
    ("-target-dir", "--target-directory"),
    ("-keep-dir", "--keep-dir"),
    ("-Xcompiler", "--compiler-options"),
    ("-Xlinker", "--linker-options"),
    ("-Xarchive", "--archive-options"),
    ("-Xptxas", "--ptxas-options"),
    ("-Xnvlink", "--nvlink-options"),
    ("-Xcudafe", "--Xcudafe"),
    ("-Xcicc", "--Xcicc"),
    ("-Xfatbin", "--Xfatbin"),
    ("-e", "--entries"),
    ("-t", "--threads"),
    ("-maxrregcount", "--maxrregcount"),
    ("-ftz", "--ftz"),
    ("-prec-div", "--prec-div"),
    ("-prec-sqrt", "--prec-sqrt"),
    ("-fmad", "--fmad"),
    ("-dopt", "--dopt"),
    ("-Ofc", "--Ofast-compile"),
    ("-opt-info", "--optimization-info"),
    ("-ftemplate-depth", "--ftemplate-depth"),
    ("-ftemplate-backtrace-limit", "--ftemplate-backtrace-limit"),
    ("-split-compile", "--split-compile"),
    ("-split-compile-extended", "--split-compile-extended"),
    ("-static-global-template-stub", "--static-global-template-stub"),
    ("-device-entity-has-hidden-visibility", "--device-entity-has-hidden-visibility"),
    ("-device-stack-protector", "--device-stack-protector"),
    ("-Werror", "--Werror"),
    ("-diag-error", "--diag-error"),
    ("-diag-suppress", "--diag-suppress"),
    ("-diag-warn", "--diag-warn"),
    ("-brief-diag", "--brief-diagnostics"),
    ("-hls", "--host-linker-script"),
    ("-jtd", "--jump-table-density"),
    ("-frandom-seed", "--frandom-seed"),
    ("-fdevice-time-trace", "--fdevice-time-trace"),
    ("-time", "--time"),
    ("-run-args", "--run-args"),
];

/// The flags with no value that matter to us, or that could be taken for `-l` and a library.
const SWITCHES: &[(&str, &str)] = &[
    ("-c", "--compile"),
    ("-dc", "--device-c"),
    ("-ptx", "--ptx"),
    ("-cubin", "--cubin"),
    ("-E", "--preprocess"),
    ("-M", "--generate-dependencies"),
    ("-MM", "--generate-nonsystem-dependencies"),
    ("-run", "--run"),
    ("-dryrun", "--dryrun"),
    ("-shared", "--shared"),
    ("-link", "--link"),
    ("-lib", "--lib"),
    ("-G", "--device-debug"),
    ("-lineinfo", "--generate-line-info"),
    ("-dlto", "--dlink-time-opt"),
    ("-lto", "--lto"),
    ("-ltoir", "--ltoir"),
    ("-gen-opt-lto", "--gen-opt-lto"),
    ("-expt-relaxed-constexpr", "--expt-relaxed-constexpr"),
    ("-expt-extended-lambda", "--expt-extended-lambda"),
    ("-extended-lambda", "--extended-lambda"),
    ("-use_fast_math", "--use_fast_math"),
];

/// The flags whose value may follow with nothing between, as in `-Iinclude`.
const JOINED: [&str; 8] = ["-isystem", "-I", "-D", "-U", "-L", "-l", "-O", "-x"];

/// Where a flag's value is.
pub enum Value<'a> {
    /// It has none.
    Absent,
    /// In the same word.
    Attached(&'a [u8]),
    /// In the next word.
    Next,
}

/// The short name of the flag that `word` begins with; `None` if it is not one that we know.
pub fn recognise(word: &[u8]) -> Option<(&'static str, Value<'_>)> {
    let mut parts = word.splitn(2, |&byte| byte == b'=');
    let name = parts.next()?;
    let find = |table: &[(&'static str, &str)]| {
        table.iter().find(|(short, long)| name == short.as_bytes() || name == long.as_bytes()).map(|(short, _)| *short)
    };
    let switch = || Some((find(SWITCHES)?, Value::Absent));
    let joined = |flag: &'static str| Some((flag, Value::Attached(word.strip_prefix(flag.as_bytes())?)));
    let valued = find(VALUED).map(|flag| (flag, parts.next().map_or(Value::Next, Value::Attached)));
    valued.or_else(switch).or_else(|| JOINED.into_iter().find_map(joined))
}
