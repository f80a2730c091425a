//! Pages of faults: each opens at the step that its finding is about.

use crate::browser::Browser;
use crate::{common, numbers, open};

#[test]
fn a_lockstep_race_stands_beside_the_run_that_hides_it() {
    let browser = &mut Browser::start();
    let outcome = open(browser, "check examples/reduce.cu", 1);
    assert_eq!(outcome.json, common::warpcheck("check", ["examples/reduce.cu"]).json);
    browser.shows("#verdict", "faulty");
    browser.shows("#source .here", "v[t] += v[t + step];");
    browser.shows("#source .label", "lanes 16-31 write here");
    let titles = browser.texts(".track h3");
    let token = outcome.json["findings"][0]["witness"]["schedule"].as_str().unwrap();
    assert!(titles[0].starts_with("lockstep") && titles[1].contains(token), "{titles:?}");
    assert_eq!(browser.texts(".track .between").len(), 2);

    // Lane 0 reads the sum that lane 16 has not yet written.
    browser.press_until("m", "#values", "under lockstep");
    browser.shows("#step", "under witness");
    browser.shows("#mask", "0x0000ffff");
    browser.shows("#stack", "held back");
    assert_eq!(browser.values("at byte"), numbers((16..32).map(|index| 4 * index)));
    assert_eq!(browser.texts("#values .differs").len(), 16);
    browser.press("t");
    browser.shows("#step", "under lockstep");
    browser.shows("#mask", "0xffffffff");

    open(browser, "compare examples/reduce.cu", 1);
    assert_eq!(browser.texts("#comparison tbody tr:first-child td").concat(), "AAAAAB");
    browser.shows("#columns", "opt-in: compute_60 code");
    browser.shows(".track.chosen h3", "hostile");
    browser.shows("#values", "under volta");
    browser.shows("#source .here", "v[t] += v[t + step];");
}

#[test]
fn the_marked_pair_is_one_that_changes_places() {
    let browser = &mut Browser::start();
    let outcome = open(browser, "check tests/programs/faults/half_warp_sync_reads_across.cu", 1);
    // The one lane that is held back writes late, and its partner in the other half reads too early.
    let held = &outcome.json["findings"][0]["witness"]["switches"][0]["lanes"];
    let writer = held["lane"].as_u64().unwrap();
    let reader = writer ^ 16;
    let bytes = format!("byte {} of shared s", 4 * writer);
    let gists = [
        format!("Lane {writer} writes {bytes} before lane {reader} reads it"),
        format!("Lane {reader} reads {bytes} before lane {writer} writes it"),
    ];
    assert_eq!(browser.texts(".gist"), gists);
    browser.shows("#lead", &gists[1][1..]);
    assert_eq!(browser.texts("#values .differs").len(), 1);

    // Where the example itself changes places, it is the pair that is marked.
    let outcome = open(browser, "check tests/programs/faults/missing_block_barrier.cu", 1);
    for site in outcome.json["findings"][0]["sites"].as_array().unwrap() {
        let (thread, _) = site["label"].as_str().unwrap().split_once(" of ").unwrap();
        browser.shows("#lead", thread);
    }

    // The runs agree all through the first block.
    open(browser, "check tests/programs/field/raster_depth_test_faulty.cu", 1);
    browser.shows("#stack", "held back");
}

#[test]
fn only_a_window_of_a_long_run_is_kept() {
    let browser = &mut Browser::start();
    open(browser, "check tests/page/faults.cu --only data-race -- late_race", 1);
    browser.shows("#step", "of block 5");
    browser.shows(".track.chosen svg", "steps left out");
    assert!(browser.texts(".track.chosen .hit").len() < 300);
    assert_eq!(browser.texts(".track.chosen .between").len(), 1);
    // The one turn without its barrier is the one numbered 593, in which each thread stores that number plus its own.
    browser.press_until("m", "#instruction", "st.shared");
    let first = if browser.text("#step").contains("warp 0") { 593 } else { 593 + 32 };
    assert_eq!(browser.values("^%r"), numbers(first..first + 32));
}

#[test]
fn a_lock_hangs_on_the_stack_of_an_old_model() {
    let browser = &mut Browser::start();
    open(browser, "check tests/page/faults.cu --model pascal -- spin_lock", 1);
    browser.shows("#card h2", "deadlock");
    browser.shows("#stack h3", "Reconvergence stack");
    browser.shows(".track.chosen .ending", "The kernel stops");
    browser.press("End");
    browser.shows("#mask", "0xfffffffe");

    open(browser, "compare tests/page/faults.cu -- spin_lock", 1);
    browser.shows(".track.chosen h3", "pascal");
    browser.shows(".track:not(.chosen) h3", "volta");
}

#[test]
fn an_undefined_value_is_followed_from_its_shuffle_into_a_later_launch() {
    let browser = &mut Browser::start();
    open(browser, "check tests/page/faults.cu -- tail_sum", 1);
    browser.shows("#step", "warp 1");
    browser.shows("#meaning", "Lanes 18-19 read from lanes 20-21");
    assert_eq!(browser.count_strokes(".track.chosen .absent"), 2);

    open(browser, "check tests/page/faults.cu -- two_launches", 1);
    browser.shows(".track h3", "tail_sum");
    browser.shows(".track h3", "branch_on");
}

#[test]
fn a_command_shows_the_access_that_stopped_it() {
    let browser = &mut Browser::start();
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("faults");
    let mut nvcc = std::process::Command::new(common::nvcc());
    nvcc.args("-cudart shared -lineinfo -arch compute_75 tests/page/faults.cu -o".split(' ')).arg(&program);
    assert!(nvcc.status().unwrap().success());
    for verb in ["run", "check", "compare"] {
        open(browser, &format!("{verb} -- env {} overrun", program.display()), 1);
        assert!(browser.text("#step").contains("block 15"), "{verb}: {}", browser.text("#stage"));
        browser.shows("#meaning", "Lanes 28-31 have a bad address");
        assert_eq!(browser.texts("#values .wrong"), numbers((512..516).map(|index| 4 * index)), "{verb}");
    }
}

#[test]
fn a_stream_race_shows_a_lane_for_each_stream_and_the_missing_wait() {
    let browser = &mut Browser::start();
    open(browser, "check tests/programs/streams/shard_join_faulty.cu", 1);
    assert_eq!(browser.texts(".streams .lane")[..2], ["stream 1", "stream 4"]);
    browser.shows(".streams", "cudaStreamWaitEvent");
    browser.shows(".streams", "add_shards reads");
    assert_eq!(browser.texts(".streams .absent").len(), 1);
    // The one wait that the program has is a line and its head.
    assert_eq!(browser.texts(".streams .arrow").len(), 2);
}

#[test]
fn copies_and_products_are_shown_in_flight() {
    let browser = &mut Browser::start();
    open(browser, "check --arch sm_90a tests/hopper/rules.cu -- own_warpgroup_only", 1);
    browser.shows(".track.chosen svg", "begin wgmma");
    browser.shows("#legend", "wgmma in flight");
    assert!(browser.count_strokes(".track.chosen .multiplying") > 1);
    assert!(browser.texts(".track.chosen .copying").is_empty());

    open(browser, "check --arch sm_90a tests/hopper/rules.cu -- each_reader_waits", 1);
    browser.shows(".track.chosen svg", "begin bulk copy");
    assert!(browser.count_strokes(".track.chosen .copying") > 1);
}
