//! What people see, held against snapshots.

use std::fs;

use insta::assert_snapshot;
use warpcheck_report::{Finding, Frame, Kind, Mode, NoVerdict, Report, Severity, Site, Terminal};

const SOURCE: &str = "\
__device__ void add(volatile int *v, int t, int step) {
  v[t] += v[t + step];  // café
}

__global__ void sum(int *out) {
  __shared__ int part[64];
  if (threadIdx.x < 32) add(part, threadIdx.x, 16);
  printf(\"%d;)\", __shfl_down(part[0], 1) + 1);
}
";

fn frame(line: u32, column: u32, function: &str) -> Frame {
    Frame { file: "sum.cu".into(), line, column, function: function.into() }
}

fn site(chain: &[Frame], label: &str) -> Site {
    Site::new(chain.to_vec(), "st.volatile.shared.u32 [%r4], %r9".into(), label.into())
}

fn race() -> Finding {
    let chain = [frame(2, 3, "add"), frame(7, 25, "sum")];
    Finding {
        kind: Kind::LockstepRace,
        severity: Severity::Error,
        kernel: "sum".into(),
        message: "two lanes of a warp race on `part`".into(),
        sites: vec![site(&chain, "lane 0 reads `part[16]`"), site(&chain, "lane 16 writes `part[16]`")],
        notes: vec![
            "before Volta the lanes of a warp ran in lockstep, so every read came before every write; since Volta \
             each lane may run ahead of the others"
                .into(),
        ],
        help: Some("order the two:\nint x = v[t + step];\n__syncwarp();".into()),
        count: 6,
        witness: None,
        routes: Vec::new(),
        detail: Default::default(),
    }
}

fn report(findings: impl IntoIterator<Item = Finding>) -> Report {
    let mut report = Report::new(Mode::Check);
    report.launches.insert("sum".into(), 2);
    findings.into_iter().for_each(|finding| report.add_finding(finding));
    report
}

fn render_with(report: &Report, source: &[u8], colour: bool, print_limit: usize) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("sum.cu"), source).unwrap();
    Terminal { colour, folder: folder.path().into(), print_limit }.render(report)
}

fn render(report: &Report, source: impl AsRef<[u8]>) -> String {
    render_with(report, source.as_ref(), false, usize::MAX)
}

#[test]
fn two_sides_on_one_line_with_their_callers() {
    assert_snapshot!(render(&report([race()]), SOURCE));
}

#[test]
fn underlines_end_with_the_statement_or_its_brackets() {
    let sites =
        [(7, 3, "a branch"), (8, 18, "a call"), (8, 3, "a string"), (1, 0, "no column"), (6, 99, "past the end")];
    let sites = sites.map(|(line, column, label)| site(&[frame(line, column, "sum")], label)).into();
    let finding = Finding { severity: Severity::Warning, sites, notes: vec![], help: None, count: 1, ..race() };
    assert_snapshot!(render(&report([finding]), SOURCE));
}

#[test]
fn the_instruction_stands_in_for_source_that_is_gone() {
    let elsewhere = Frame { file: "/nowhere/lib.cuh".into(), ..frame(40, 3, "load") };
    let sites = vec![site(&[elsewhere], "lane 0 reads"), site(&[frame(99, 3, "sum")], "lane 16 writes")];
    assert_snapshot!(render(&report([Finding { sites, ..race() }]), SOURCE));
}

#[test]
fn gaps_show_their_line_or_another_tools_words() {
    let mut report = report([]);
    let site = Some(Box::new(site(&[frame(8, 18, "sum")], "reached here")));
    report.add_gap(NoVerdict { site, ..NoVerdict::new("`wgmma` is not supported").with_help("build for compute_80") });
    report
        .add_gap(NoVerdict::new("nvcc could not build the program\nsum.cu(2): error: no `v`\n    v[t] = 0;\n    ^\n"));
    assert_snapshot!(render(&report, SOURCE));
}

#[test]
fn the_print_limit_hides_notes_before_errors() {
    let note = Finding { severity: Severity::Note, message: "harmless".into(), ..race() };
    let text = render_with(&report([note, race()]), SOURCE.as_bytes(), false, 1);
    assert!(text.starts_with("error[lockstep-race]") && !text.contains("harmless"), "{text}");
    assert!(text.contains("not shown: 1 more finding;"), "{text}");
    assert!(text.ends_with("faulty: 1 error, 1 note in 2 launches of 1 kernel\n"), "{text}");
}

#[test]
fn a_clean_verdict_says_what_it_left_out_and_a_good_run_says_nothing() {
    assert_snapshot!(render(&report([]), SOURCE));
    assert_eq!(render(&Report { mode: Mode::Run, ..report([]) }, SOURCE), "");
}

#[test]
fn sources_read_the_same_however_they_were_saved() {
    let first_line = site(&[frame(1, 0, "add")], "here");
    let report = report([race(), Finding { sites: vec![first_line], ..race() }]);
    let plain = render(&report, SOURCE);
    assert_eq!(render(&report, format!("\u{feff}{}", SOURCE.replace('\n', "\r\n"))), plain);
    let latin_1: Vec<u8> = SOURCE.chars().map(|c| c as u8).collect();
    assert_eq!(render(&report, latin_1), plain.replace('é', "\u{fffd}"));
}

#[test]
fn no_column_splits_a_character() {
    for column in 0..12 {
        let finding = Finding { sites: vec![site(&[frame(1, column, "")], "here")], ..race() };
        assert!(render(&report([finding]), b"\xc3\xa9=\xe9\xe2\x82\xac;\r\n").contains("here"), "column {column}");
    }
}

#[test]
fn the_users_text_cannot_drive_the_terminal() {
    let hostile = "\x1b[2J\x07\r\u{9b}\u{202e}";
    let chain = [frame(2, 3, hostile), Frame { file: hostile.into(), ..frame(7, 3, hostile) }];
    let finding = Finding {
        kernel: hostile.into(),
        message: hostile.into(),
        sites: vec![site(&chain, hostile), Site { instruction: hostile.into(), ..site(&chain[1..], hostile) }],
        notes: vec![hostile.into()],
        help: Some(format!("{hostile}\n{hostile}")),
        ..race()
    };
    let mut report = report([finding]);
    report.add_gap(NoVerdict::new(format!("{hostile}\n{hostile}")));
    let text = render(&report, SOURCE.replace("café", hostile));
    assert!(!text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
}

#[test]
fn colour_is_used_when_asked_for() {
    assert!(render_with(&report([race()]), SOURCE.as_bytes(), true, 1).contains("\x1b["));
}
