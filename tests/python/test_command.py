"""`warpcheck check -- python ...`"""

import json

CHECK = ("warpcheck", "check", "--json", "report.json", "--")


def test_a_race_is_proved_by_the_programs_own_check_and_replays(project):
    status, output = project.run(*CHECK, "python", "rotate.py")
    [finding] = json.loads((project.folder / "report.json").read_text())["findings"]
    assert (status, finding["kind"], finding["kernel"]) == (1, "lockstep-race", "rotate")
    assert finding["sites"][1]["source"] == "out[lane] = slot[(lane + 1) % 32];"
    assert "under this schedule the program exited with status 1" in output
    status, output = project.run(
        "warpcheck", "run", "--schedule", finding["witness"]["schedule"], "--", "python", "rotate.py"
    )
    assert (status, output) == (1, "FAIL\n")


def test_a_source_with_a_bom_and_crlf_gives_the_same_line(project):
    text = (project.folder / "rotate.py").read_text()
    (project.folder / "saved.py").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    line = text[: text.index("slot[lane] =")].count("\n") + 1
    assert f"--> saved.py:{line}:" in project.run("warpcheck", "check", "--no-rerun", "--", "python", "saved.py")[1]


def test_the_users_path_and_sitecustomize_stay_in_force(project):
    project.write("sitecustomize.py", "print('customised')")
    script = "import os, rotate; print(os.environ['PYTHONPATH']); rotate.is_right()"
    status, output = project.run(
        "warpcheck", "check", "--no-rerun", "--", "env", "PYTHONPATH=.", "python", "-c", script
    )
    assert status == 1
    assert "customised\n.\n" in output
    assert "--> rotate.py:" in output


def test_a_python_that_loads_no_adapter_gets_no_verdict(project):
    status, output = project.run(*CHECK, "python", "-I", "-c", "import cupy")
    assert status == 2
    assert "without warpcheck's adapter" in output


def test_a_client_that_cannot_be_served_is_named(project):
    for file in ["warp/__init__.py", "warp/config.py", "triton/__init__.py"]:
        (project.folder / file).parent.mkdir(exist_ok=True)
        project.write(file, "__version__ = '2.0'")
    status, output = project.run(*CHECK, "python", "-c", "import warp.config, triton")
    assert status == 2
    assert "the program uses NVIDIA Warp" in output
    assert "cannot serve triton 2.0" in output


def test_the_wheel_needs_no_toolchain_and_no_script_on_the_path(project, tmp_path):
    command = ["python", "-m", "warpcheck", "check", "--no-rerun", "--", "python", "rotate.py"]
    status, output = project.run(*command, WARPCHECK_CACHE=str(tmp_path / "empty"))
    assert status == 1
    assert "error[lockstep-race]" in output
