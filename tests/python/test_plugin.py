"""`pytest --warpcheck`, from the wheel."""

import pytest

PYTEST = ("pytest", "--warpcheck", "--junitxml=junit.xml", "suite_plugin.py")


@pytest.mark.parametrize("workers", ["0", "2"])
def test_each_test_answers_for_its_own_launches(project, workers):
    status, _ = project.run(*PYTEST, "-n", workers)
    results = project.results()
    assert status == 1
    assert [name for name in results if results[name] is None] in (
        ["test_mended", "test_after_the_rest"],
        ["test_after_the_rest", "test_mended"],
    )
    for name in ["test_race", "test_the_same_race_again", "test_race_that_expects_to_fail", "test_race_and_assertion"]:
        assert results[name].startswith("failure: ")
        assert "error[lockstep-race]" in results[name]
    assert "its own reason" in results["test_race_and_assertion"]
    assert "error[deadlock]" in results["test_deadlock"]
    assert "%pm0" in results["test_what_is_not_modelled"]


def test_selection_and_stopping_at_the_first_failure(project):
    status, output = project.run(*PYTEST, "-v", "-k", "mended")
    assert (status, project.results()) == (0, {"test_mended": None})
    assert "clean: 0 errors in 1 launch" in output
    assert project.run(*PYTEST, "-x")[0] == 1
    assert list(project.results()) == ["test_race"]


def test_a_baseline_accepts_what_it_recorded(project):
    only = ("-k", "again or mended")
    assert project.run(*PYTEST, *only, "--warpcheck-write-baseline", "known.json")[0] == 0
    status, output = project.run(*PYTEST, *only, "--warpcheck-baseline", "known.json")
    assert status == 0
    assert "2 passed" in output
    assert "1 finding by the baseline" in output


def test_a_comment_in_a_kernel_string_accepts_its_finding(project):
    text = (project.folder / "rotate.py").read_text()
    project.write("rotate.py", text.replace("% 32];", "% 32];  // warpcheck: allow(lockstep-race): Pascal only"))
    status, output = project.run(*PYTEST, "-k", "again")
    assert status == 0
    assert "1 finding by comments" in output


def test_without_the_option_nothing_changes(project):
    project.write("test_plain.py", "import os\ndef test_plain(): assert 'LD_PRELOAD' not in os.environ")
    assert project.run("pytest", "test_plain.py")[0] == 0
