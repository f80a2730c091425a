//! How the events of several processes become one report and one verdict.

use serde_json::{Value, json};
use warpcheck_report::{Event, Finding, Frame, Kind, Mode, NoVerdict, Report, Severity, Site, Transcript, Verdict};

fn started() -> Event {
    Event::LaunchStarted { kernel: "k".into() }
}

fn ended() -> Event {
    Event::LaunchEnded { warp_instructions: 10 }
}

fn found(id: usize, severity: Severity, lines: &[u32], count: u64) -> Event {
    let site = |&line| Site { frame: Frame { file: "a.cu".into(), line, ..Frame::default() }, ..Site::default() };
    let finding = Finding {
        kind: Kind::DataRace,
        severity,
        kernel: "k".into(),
        message: "a race".into(),
        sites: lines.iter().map(site).collect(),
        notes: vec![],
        help: None,
        count,
        witness: None,
        routes: Vec::new(),
        detail: Default::default(),
    };
    Event::Finding { id, finding }
}

fn merge(mode: Mode, processes: &[&[Event]]) -> Report {
    let mut report = Report::new(mode);
    for events in processes {
        let mut transcript = Transcript::default();
        events.iter().for_each(|event| transcript.record(event.clone()));
        report.add_transcript(transcript);
    }
    report
}

#[test]
fn a_finding_replaces_its_earlier_self_and_joins_its_twins() {
    let error = |id, lines, count| found(id, Severity::Error, lines, count);
    let first = [error(0, &[3, 4], 1), error(0, &[3, 4], 5), error(1, &[4, 3], 2)];
    let second = [error(0, &[3, 9], 1), error(1, &[3, 4], 100), found(2, Severity::Note, &[3, 4], 7)];
    let counts: Vec<u64> = merge(Mode::Check, &[&first, &second]).findings.iter().map(|found| found.count).collect();
    assert_eq!(counts, [107, 1, 7]);
}

#[test]
fn what_kernels_share_is_one_finding_that_can_be_taken_apart_again() {
    let seen = |id, kernel: &str, count| {
        let Event::Finding { finding, .. } = found(id, Severity::Error, &[3], count) else { unreachable!() };
        Event::Finding { id, finding: Finding { kernel: kernel.into(), ..finding } }
    };
    let events = [seen(0, "a<int>", 1), seen(1, "b<int>", 10), seen(2, "a<char>", 100), seen(3, "b<char>", 1000)];
    let mut report = Report::from_json(&merge(Mode::Check, &[&events]).to_json()).unwrap();
    assert_eq!(Vec::from_iter(report.findings.iter().map(|found| found.count)), [1111]);
    let parts = report.take_findings_by_kernel();
    assert_eq!(Vec::from_iter(parts.iter().map(|it| (&*it.kernel, it.count))), [("a<int>", 101), ("b<int>", 1010)]);
}

#[test]
fn only_a_whole_check_is_clean_and_an_error_outranks_a_gap() {
    let error = found(0, Severity::Error, &[1], 1);
    let warning = found(0, Severity::Warning, &[1], 1);
    let gap = Event::NoVerdict(NoVerdict::new("no textures"));
    let cases: [(&[Event], Verdict, usize); 8] = [
        (&[started(), ended()], Verdict::Clean, 0),
        (&[started(), warning, ended()], Verdict::Clean, 0),
        (&[], Verdict::Incomplete, 0),
        (&[started()], Verdict::Incomplete, 1),
        (&[started(), ended(), Event::Halted], Verdict::Incomplete, 1),
        (&[started(), gap.clone(), gap.clone(), Event::Halted], Verdict::Incomplete, 1),
        (&[started(), error.clone(), Event::Halted], Verdict::Faulty, 0),
        (&[started(), error, gap], Verdict::Faulty, 1),
    ];
    for (events, verdict, gaps) in cases {
        let report = merge(Mode::Check, &[events]);
        assert_eq!((report.verdict(), report.gaps.len()), (verdict, gaps), "{events:?}");
    }
    assert_eq!(merge(Mode::Run, &[&[started(), ended()]]).verdict(), Verdict::Incomplete);
}

#[test]
fn the_json_keeps_its_schema() {
    let report = merge(Mode::Check, &[&[started(), found(0, Severity::Error, &[17], 2), ended()], &[started()]]);
    let expected = json!({
        "schema": 1, "mode": "check", "verdict": "faulty",
        "findings": [{
            "kind": "data-race", "severity": "error", "kernel": "k", "message": "a race",
            "sites": [{"file": "a.cu", "line": 17, "column": 0, "function": "", "label": "", "chain": [], "instruction": ""}],
            "notes": [], "help": null, "count": 2
        }],
        "suppressed": [], "unused_suppressions": [], "halted": false, "launches_not_checked": {},
        "library_calls": 0, "stopped_early": false,
        "gaps": [{"message": "a launch of `k` was cut short", "site": null, "help": null}],
        "left_out": ["schedules that were not tried", "inputs and kernels that did not run"],
        "launches": {"k": 2}, "warp_instructions": 10, "other_schedules": {"could_differ": 0, "tried": 0},
        "kernels_not_run": [], "lines_reached": [], "lines_not_reached": [], "lines_accessing_memory": []
    });
    assert_eq!(serde_json::from_str::<Value>(&report.to_json()).unwrap(), expected);
}
