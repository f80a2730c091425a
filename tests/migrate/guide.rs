//! Runs the commands of `docs/migrating.md` on the example library, and looks for the output that the page shows.

use crate::Project;
use crate::common::manual;

#[test]
fn the_guide_takes_the_example_library_to_clean() {
    let project = Project::new();
    manual::copy_files("examples/primitives", project.0.path());
    let last = manual::follow(include_str!("../../docs/migrating.md"), project.0.path());
    assert!(last.contains("clean: 0 errors"), "the page ends in:\n{last}");
}
