"""The C self-test: its vectors, its program, and running it."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxheur.export.c_text import INDENT, format_file
from jaxheur.export.float32 import to_float32
from jaxheur.export.names import MARK
from jaxheur.export.vectors import Vectors

_TIMEOUT_SECONDS = 120

_PROGRAM = """\
/* Checks {name}.c against the model, and exits with 0 if they agree. {MARK}
 *
 *     cc -std=c99 {name}.c {name}_selftest.c -lm -o selftest && ./selftest
 */

#include <math.h>
#include <stdio.h>

#include "{name}.h"
#include "{name}_vectors.h"

int main(void)
{{
    float y[{NAME}_OUTPUTS];
    float worst[{NAME}_OUTPUTS] = {{0.0f}};
    int failed = 0;
{start}
    for (long k = 0; k < {NAME}_SAMPLES; k++) {{
        {call}{name}_test_inputs[k], y);
        for (int i = 0; i < {NAME}_OUTPUTS; i++) {{
            const float error = fabsf(y[i] - {name}_test_outputs[k][i]);
            if (error > worst[i] || isnan(error)) {{
                worst[i] = error;
            }}
        }}
    }}
    for (int i = 0; i < {NAME}_OUTPUTS; i++) {{
        const float allowed = {name}_test_tolerances[i];
        printf("y[%d]: worst error %.9g, allowed %.3g\\n", i, (double)worst[i], (double)allowed);
        failed |= !(worst[i] <= allowed);
    }}
    puts(failed ? "FAILED" : "PASSED");
    return failed;
}}
"""


def format_program(name: str, has_state: bool) -> str:
    start = f"{INDENT}{name}_state state;\n\n{INDENT}{name}_init(&state);" if has_state else ""
    call = f"{name}_step(&state, " if has_state else f"{name}_eval("
    return _PROGRAM.format(name=name, NAME=name.upper(), MARK=MARK, start=start, call=call)


def format_vectors(name: str, vectors: Vectors) -> str:
    prefix = name.upper()

    def format_row(values: np.ndarray) -> str:
        return "{" + ", ".join(f"{value!s}f" for value in values) + "}"

    def format_table(label: str, values: np.ndarray) -> str:
        shape = f"[{prefix}_SAMPLES][{prefix}_{label.upper()}]"
        rows = "".join(f"{INDENT}{format_row(sample)},\n" for sample in values)
        return f"static const float {name}_test_{label}{shape} = {{\n{rows}}};"

    tolerances = format_row(to_float32(vectors.tolerances))
    return format_file(
        f"/* Test vectors for {name}.c, with outputs from `predict`. {MARK} */",
        f'#include "{name}.h"',
        f"#define {prefix}_SAMPLES {len(vectors.inputs)}",
        f"static const float {name}_test_tolerances[{prefix}_OUTPUTS] = {tolerances};",
        format_table("inputs", vectors.inputs),
        format_table("outputs", vectors.outputs),
    )


def run_program(files: Mapping[str, str]) -> np.ndarray | str:
    """Each output's worst error, or the reason why the self-test could not run here."""
    installed = next(filter(shutil.which, ("cc", "gcc", "clang")), "")
    compiler = shlex.split(os.environ.get("CC") or installed, posix=os.name == "posix")
    if not compiler:
        return "no C compiler was found (set CC to name one)"
    with tempfile.TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text, "utf-8")
        sources = [str(Path(directory, name)) for name in files if name.endswith(".c")]
        executable = str(Path(directory, "selftest.exe"))
        try:
            build = _run_command([*compiler, "-std=c99", *sources, "-lm", "-o", executable])
            if build.returncode:
                return f"{compiler[0]} could not build it: {build.stderr.strip()[:300]}"
            result = _run_command([executable])
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{compiler[0]} gave no program that runs here ({error})"
    if not result.stdout.rstrip().endswith(("PASSED", "FAILED")):
        raise ValueError(
            f"the self-test crashed with status {result.returncode}; nothing was written"
        )
    return np.array(re.findall(r"worst error (\S+),", result.stdout), np.float32)


def _run_command(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS)
