"""What only a process of its own can show: imports, limits, signals and broken streams."""

import os
import signal
import sys
from compression import zstd
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")

CAPS = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
"""
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
PICK = "pick square.json --max-cost 1000 -o lag.json"


def test_help_imports_nothing_heavy(process):
    result = process("--help", "import sys; sys.modules['numpy'] = sys.modules['jax'] = None")
    assert result.status == 0
    assert all(name in result.out for name in ("identify", "fit", "predict", "score", "export"))


def test_closed_pipe_exits_without_message(process):
    reader, writer = os.pipe()
    os.close(reader)
    result = process("fit table.csv --inputs a --outputs y -o m.json", stdout=writer)
    os.close(writer)
    assert (result.status, result.err) == (141, "")


def test_truncated_output_is_an_error(process):
    with Path("out.csv").open("w") as file:
        result = process("example plant", SMALL_DISK, stdout=file, PYTHONUNBUFFERED="1")
    assert result.fails_with("cannot write standard output")


def test_full_disk_keeps_old_model(process, working_directory):
    old = Path("lag.json").read_bytes()
    assert process(PICK, SMALL_DISK).fails_with("cannot write lag.json")
    assert Path("lag.json").read_bytes() == old
    assert not list(working_directory.glob("*.tmp"))


def test_kill_during_save_keeps_old_model(process):
    old = Path("lag.json").read_bytes()
    # The system now kills the process in the middle of the write that passes the limit.
    fatal = (
        f"import jaxheur.cli.models, jaxheur.models.storage; {SMALL_DISK}\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    )
    assert process(PICK, fatal).status == -signal.SIGXFSZ
    assert [draft.stat().st_size for draft in Path().glob(".*.tmp")] == [200]
    assert Path("lag.json").read_bytes() == old


@pytest.mark.parametrize("what", ["bytes", "rows", "columns"])
def test_oversized_table_is_rejected_within_resource_limits(process, what):
    with Path("big.csv").open("wb") as file:
        if what == "bytes":
            file.truncate(3_000_000_000)
        else:
            file.write(b"1\n" * 20_000_001 if what == "rows" else (b"1," * 20_000 + b"1\n") * 3)
    result = process("fit big.csv --inputs 1 --outputs 2 -o m.json", CAPS)
    Path("big.csv").unlink()
    assert result.fails_with("big.csv", "limit", what)


def test_oversized_model_is_rejected_within_resource_limits(process):
    with Path("big.json").open("wb") as file:
        file.truncate(3_000_000_000)
    assert process("show big.json", CAPS).fails_with("big.json", "limit")
    line = "fit log.csv --inputs u --outputs y -o m.json --neurons 1000000000"
    assert process(line, CAPS).fails_with("--neurons")


def test_ascii_terminal_and_no_cache_directory(process):
    Path("lag.json").write_text(Path("lag.json").read_text().replace('"y"', '"θ"'), "utf-8")
    Path("θ.csv").write_text("u\n1\n1\n")
    result = process("predict lag.json θ.csv", PYTHONIOENCODING="ascii", XDG_CACHE_HOME="/dev/null")
    assert result.out == "θ\n0.0\n0.1\n"
    assert result.err.startswith("Read \\u03b8.csv")
    assert len(result.err.splitlines()) == 3


def test_compiled_programs_are_cached_and_a_damaged_cache_is_repaired(process):
    quick = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    first = process("predict lag.json log.csv", **quick)
    programs = list(Path("cache/jaxheur/compiled").iterdir())
    assert programs
    for program in programs:
        program.write_bytes(program.read_bytes()[:20])
    assert process("predict lag.json log.csv", **quick) == first
    assert all(len(zstd.decompress(program.read_bytes())) > 20 for program in programs)
