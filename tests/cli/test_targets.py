from pathlib import Path

import pytest

MEASUREMENTS = "y\n1.0\n2.0\n3.0\n4.0\n"  # The header and the length of a prediction.


@pytest.mark.parametrize(
    "command",
    [
        "example flux --rows 5 -o",
        "predict square.json table.csv -o",
        "pick square.json --max-cost 1000 -o",
        "fit log.csv --inputs u --outputs y --neurons 0 -o",
        "score lag.json log.csv --report",
    ],
)
def test_only_force_replaces_a_foreign_file(cli, command):
    output = Path("output")
    output.write_text(MEASUREMENTS)
    assert cli(command, "output").fails_with("cannot write output", "--force")
    assert output.read_text() == MEASUREMENTS
    assert cli(command, "output", "--force").status == 0
    assert output.read_text() != MEASUREMENTS
    assert cli(command, "output").status == 0


def test_csv_is_replaced_only_by_its_own_kind_and_only_if_unedited(cli):
    assert cli("predict square.json table.csv -o out.csv").status == 0
    assert cli("predict lag.json log.csv -o out.csv").status == 0
    assert cli("example plant --rows 50 -o out.csv").fails_with("not an earlier example")
    with Path("out.csv").open("a") as file:
        file.write("0.5\n")
    assert cli("predict lag.json log.csv -o out.csv").fails_with("not an earlier prediction")


def test_empty_or_identical_file_needs_no_force(cli):
    Path("empty.csv").touch()
    Path("redirected.csv").write_text(cli("example flux --rows 5").out)
    for target in "empty.csv", "redirected.csv":
        assert cli("example flux --rows 5 -o", target).status == 0


def test_export_passes_force(cli):
    Path("lag.c").write_text("int speed;")
    assert cli("export lag.json --to c -o . --no-self-test").fails_with("lag.c", "--force")
    assert cli("export lag.json --to c -o . --no-self-test --force").status == 0
