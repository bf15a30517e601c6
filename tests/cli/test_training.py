import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.structure.workers import Workers

IDENTIFY = "identify log.csv --inputs u --outputs y -o old.json"


@pytest.fixture(autouse=True)
def old_model():
    shutil.copy("square.json", "old.json")


@pytest.fixture
def searches(monkeypatch):
    """Stand in for the search, and collect what it is given."""
    calls = []

    def search(*data, **options):
        calls.append((data, options))
        return jh.load("lag.json")

    monkeypatch.setattr(jh, "identify", search)
    return calls


def write_edited_log(row, column, cell):
    """Write the log as bad.csv, with one cell changed. The header is row 1."""
    cells = [line.split(",") for line in Path("log.csv").read_text().splitlines()]
    for line in cells[1:] if row is None else [cells[row - 1]]:
        line[column] = cell
    Path("bad.csv").write_text("".join(",".join(line) + "\n" for line in cells))


def test_fit_from_example_data_to_a_scored_model(cli):
    assert cli("example flux -o flux.csv").status == 0
    result = cli("fit flux.csv --inputs 1,2 --outputs psi_q -o old.json --neurons 0 --seed 3")
    assert "inputs 'i_d', 'i_q'; outputs 'psi_q'" in result.out
    assert jh.load("old.json").seed == 3
    assert cli("show old.json").out in result.out
    table = np.loadtxt("flux.csv", delimiter=",", skiprows=1)
    design = np.c_[table[:, :2], np.ones(400)]
    plane = design @ np.linalg.lstsq(design, table[:, 3])[0]
    np.testing.assert_allclose(cli("predict old.json flux.csv").parse_csv()[:, 0], plane, atol=0.02)


def test_search_gets_the_options_and_never_the_test_file(cli, searches):
    Path("test.csv").write_text("u,y\n0,0\n0,0\n0,3\n")
    result = cli(
        f"{IDENTIFY} --test test.csv --effort 0.5 --seed 7 --activations tanh,abs "
        "--max-cost 90 --max-error 0.1 --open-loop"
    )
    (((inputs, outputs), options),) = searches
    assert [len(record["u"]) for record in inputs] == [len(r["y"]) for r in outputs] == [200]
    assert options.pop("time")[0][:3].tolist() == [0, 0.5, 1]
    assert options.pop("rows")[0][0] == 2
    assert options == {
        "sources": ["log.csv"],
        "warmup": 0,
        "open_loop": True,
        "activations": ("tanh", "abs"),
        "max_cost": 90,
        "max_error": (0.1,),
        "effort": 0.5,
        "seed": 7,
        "time_limit": None,
    }
    assert "Test on test.csv:\n  y: RMSE 1.732, worst 3," in result.out
    assert result.err == ""


def test_later_logs_are_matched_by_the_first_ones_names(cli, searches):
    Path("swapped.csv").write_text("Y,U,time\n1,2,0\n3,4,0.5\n")
    Path("bare.csv").write_text("0,5,6\n0.5,7,8\n")
    assert cli("identify log.csv swapped.csv bare.csv --inputs 2 --outputs 3 -o m.json").status == 0
    assert [record["u"][0] for record in searches[0][0][0][1:]] == [2, 5]


def test_logs_in_different_units_are_rejected(cli):
    Path("a.csv").write_text("u,T (degC)\n1,20\n2,21\n")
    Path("b.csv").write_text("u,T (K)\n1,293\n2,294\n")
    assert cli("identify a.csv b.csv --inputs u --outputs T -o m.json").fails_with("b.csv", "degC")


def test_time_limit_counts_from_the_start(cli, searches, monkeypatch):
    from jaxheur.cli import training

    read, clock = training.read_file, [0.0]

    def slow_read(*arguments):
        clock[0] += 40
        return read(*arguments)

    monkeypatch.setattr(training, "read_file", slow_read)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    cli(f"{IDENTIFY} --time-limit 100")
    cli(f"{IDENTIFY} --time-limit 10")
    assert [options["time_limit"] for _, options in searches] == [60, 0]


@pytest.mark.parametrize("command", ["identify", "fit"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((1, 1, "v"), ["no column 'u'", "'time', 'v', 'y'"]),
        ((1, 0, "u"), ["'u' fits columns 1, 2"]),
        ((90, 2, "oops"), ["column 'y', row 90", "oops"]),
        ((90, 1, "inf"), ["column 'u', row 90", "infinite"]),
        ((None, 2, "1"), ["'y' is constant"]),
        ((None, 1, "1"), ["no input varies"]),
    ],
)
def test_error_names_invalid_data(cli, command, change, words):
    write_edited_log(*change)
    assert cli(f"{command} bad.csv --inputs u --outputs y -o old.json").fails_with(
        "bad.csv", *words
    )
    assert Path("old.json").read_text() == Path("square.json").read_text()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("identify table.csv --inputs a --outputs y", ["table.csv", "too few rows: 4", "needed"]),
        ("fit log.csv --inputs u,y --outputs y", ["'y' is chosen more than once"]),
        ("fit log.csv --inputs , --outputs y", ["--inputs names no column"]),
        ("fit log.csv --inputs u --outputs y --neurons 99999", ["--neurons must be at most"]),
        ("fit log.csv --inputs u --outputs y --effort nan", ["--effort", "'nan'"]),
        ("fit log.csv --inputs u --outputs y --activations tahn", ["'tahn'", "tanh"]),
        ("fit log.csv --inputs u --outputs y --max-error 1,2", ["--max-error needs one"]),
        ("fit log.csv --inputs u", ["--outputs"]),
        ("fit none.csv --inputs u --outputs y", ["cannot read none.csv"]),
    ],
)
def test_error_names_invalid_option(cli, line, words):
    assert cli(f"{line} -o old.json").fails_with(*words)
    assert Path("old.json").read_text() == Path("square.json").read_text()


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("-o no/m.json", ["no/m.json", "does not exist"]),
        ("-o .", ["folder"]),
        ("-o -", ["file name"]),
        ("-o ./log.csv", ["one of the files that are read"]),
        ("-o link.csv", ["one of the files that are read"]),
        ("--report no/page.html", ["no/page.html"]),
        ("-o table.csv", ["table.csv", "not an earlier model", "--force"]),
        ("--report table.csv", ["table.csv", "not an earlier report", "--force"]),
        ("--report lag.json", ["lag.json", "not an earlier report"]),
        ("-o log.csv --force", ["one of the files that are read"]),
        ("--report old.json", ["same file"]),
        ("--test table.csv --report table.csv", ["one of the files that are read"]),
        ("--test - --test -", ["only once"]),
        ("--test none.csv", ["none.csv"]),
        ("--test table.csv", ["table.csv", "no column 'u'"]),
        ("--test slow.csv", ["slow.csv", "2 s", "0.5 s"]),
        ("--test blank.csv", ["blank.csv", "nothing to score"]),
        ("--test back.csv", ["back.csv", "row 4", "backwards"]),
        ("--test log.csv --warmup 200", ["nothing to score"]),
    ],
)
def test_files_are_checked_before_the_search(cli, searches, more, words):
    Path("link.csv").hardlink_to("log.csv")
    Path("slow.csv").write_text("time,u,y\n0,1,1\n2,1,1\n4,1,1\n")
    Path("blank.csv").write_text("time,u,y\n0,1,nan\n0.5,1,nan\n")
    Path("back.csv").write_text("time,u,y\n0,1,1\n0.5,1,1\n0.2,1,1\n")
    assert cli(f"{IDENTIFY} {more}").fails_with(*words)
    assert not searches


def test_model_is_saved_before_the_report_is_drawn(cli, searches, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(jh.report, "page", interrupt)
    result = cli(f"{IDENTIFY} --report page.html")
    assert (result.status, result.err) == (130, "jaxheur: interrupted\n")
    assert jh.load("old.json").sample_period == 0.5


def test_failed_save_falls_back_to_temporary_directory(cli, working_directory, monkeypatch):
    def search(*_, **__):
        Path("gone").rmdir()
        return jh.load("lag.json")

    Path("gone").mkdir()
    monkeypatch.setattr(jh, "identify", search)
    monkeypatch.setattr("tempfile.tempdir", str(working_directory))
    result = cli(f"{IDENTIFY} -o gone/m.json")
    assert result.fails_with("cannot write gone/m.json")
    assert jh.load(result.err.split()[-1]).sample_period == 0.5


def test_file_created_during_the_search_is_kept(cli, working_directory, monkeypatch):
    def search(*_, **__):
        Path("new.json").write_text("notes")
        return jh.load("lag.json")

    monkeypatch.setattr(jh, "identify", search)
    monkeypatch.setattr("tempfile.tempdir", str(working_directory))
    assert cli(f"{IDENTIFY} -o new.json").fails_with("--force", "The new model is in")
    assert Path("new.json").read_text() == "notes"


def test_source_names_omit_directories_unless_they_collide(cli, searches, working_directory):
    Path("day2").mkdir()
    shutil.copy("log.csv", "day2")
    paths = [str(working_directory / "log.csv"), str(working_directory / "day2" / "log.csv")]
    for count in 1, 2:
        assert cli("identify --inputs u --outputs y -o m.json", *paths[:count]).status == 0
    assert [options["sources"] for _, options in searches] == [
        ["log.csv"],
        [str(Path(working_directory.name, "log.csv")), str(Path("day2", "log.csv"))],
    ]


def test_interrupted_search_keeps_the_old_model(cli, monkeypatch):
    enter = Workers.__enter__

    def enter_and_interrupt(workers):
        enter(workers)
        signal.raise_signal(signal.SIGINT)
        return workers

    monkeypatch.setattr(Workers, "__enter__", enter_and_interrupt)
    command = "fit log.csv --inputs u --outputs y --neurons 0 -o"
    for expected_path in "old.interrupted.json", "old.interrupted-2.json":
        result = cli(command, "old.json")
        assert result.status == 130
        assert expected_path in result.out
        assert jh.load(expected_path).input_names == ("u",)
    assert Path("old.json").read_text() == Path("square.json").read_text()
    assert cli(command, "new.json").status == 0
    assert jh.load("new.json").input_names == ("u",)
