"""Count the instructions of exported C on an emulated Cortex-M4F.

    python experiments/cortex_m4.py                  # train a static and a dynamic model; run both
    python experiments/cortex_m4.py MODEL.json ...   # run saved models
    python experiments/cortex_m4.py --costs          # measure the costs that the searches use

It needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm. The program on
the target is the exported self-test. QEMU counts instructions, not cycles.
"""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxheur as jh
from jaxheur.models.columns import Column
from jaxheur.models.cost import INSTRUCTIONS, count_parts
from jaxheur.models.static_model import Layer

COMPILER = "arm-none-eabi-gcc -O2 -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard"
EMULATOR = "qemu-system-arm -machine mps2-an386 -nographic -semihosting -icount shift=8 -kernel"

# The linker's --wrap sends the self-test's calls through `counted`.
HARNESS = r"""
#include <stdio.h>

#define CPACR (*(volatile unsigned *)0xE000ED88)
#define TIMER ((volatile unsigned *)0x40000000) /* control, value, reload; counts down */

typedef void Function(void *, void *, void *);
extern Function counted __asm__("__wrap_" ENTRY), real __asm__("__real_" ENTRY);
extern void _start(void);

static unsigned calls, total, worst;

static void reset(void)
{
    CPACR |= 0xF << 20; /* Switch the FPU on. */
    __asm__ volatile("dsb; isb");
    TIMER[2] = ~0u;
    TIMER[0] = 1;
    _start();
}

__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))0x20010000, reset};

void counted(void *a, void *b, void *c)
{
    const unsigned before = TIMER[1];
    real(a, b, c);
    const unsigned ticks = before - TIMER[1];
    /* A tick is 40 ns and an instruction 256 ns. One instruction read the timer. */
    const unsigned count = (ticks * 40 + 128) / 256 - 1;

    calls++;
    total += count;
    worst = count > worst ? count : worst;
}

__attribute__((destructor)) static void report(void)
{
    printf("counted %u %u %u\n", calls, total, worst);
}
"""


class Run(NamedTuple):
    mean: float  # instructions a step, with the call and the return
    worst: int
    flash: int  # bytes, with what it takes from the maths library
    error: float  # the worst difference from `predict`, in standard deviations
    passed: bool


def has_tools() -> bool:
    return all(shutil.which(command.split()[0]) for command in (COMPILER, EMULATOR))


def shell(folder: Path, command: str, check: bool = True) -> str:
    options = {"cwd": folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.run(command.split(), text=True, timeout=120, check=check, **options).stdout


def emulate(folder: Path, entry: str, sources: str) -> tuple[float, int, str]:
    """The mean and the worst instructions in a call of `entry`, and the program's output."""
    (folder / "harness.c").write_text(f'#define ENTRY "{entry}"\n{HARNESS}')
    linking = f"--specs=rdimon.specs -Wl,--section-start=.vectors=0,--wrap={entry}"
    shell(folder, f"{COMPILER} harness.c {sources} {linking} -lm -o test.elf")
    output = shell(folder, f"{EMULATOR} test.elf", check=False)
    calls, total, worst = map(int, output.partition("counted")[2].split())
    return total / calls, worst, output


def run(model: Any) -> Run:
    entry = "m_eval" if model.kind == "static" else "m_step"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jh.export_c(model, folder, "m", self_test=False)
        shell(folder, f"{COMPILER} -c m.c")
        mean, worst, output = emulate(folder, entry, "m.o m_selftest.c")
        alone = f"-nostartfiles --specs=nano.specs -Wl,--gc-sections,-e,{entry}"
        shell(folder, f"{COMPILER} m.o {alone} -lm -o alone.elf")
        text, data = shell(folder, "arm-none-eabi-size alone.elf").splitlines()[1].split()[:2]
    errors = np.array(re.findall(r"worst error (\S+),", output), float)
    error = (errors / [column.scale for column in model.outputs]).max()
    return Run(mean, worst, int(text) + int(data), float(error), "PASSED" in output)


def columns(prefix: str, count: int) -> tuple[Column, ...]:
    return tuple(
        Column(f"{prefix}{i}", 0.3 + i, 1.1 + i, -1.6 - i, 2.2 + 3 * i) for i in range(count)
    )


def random_static(inputs: int, activations: tuple[str, ...], outputs: int) -> Any:
    """Its neurons' sums have a standard deviation of about 2."""
    normal, neurons = np.random.default_rng(0).normal, len(activations)
    layers = (
        Layer(normal(0, 1.7 / inputs**0.5, (neurons, inputs)), normal(size=neurons), activations),
        Layer(normal(size=(outputs, neurons)), normal(size=outputs), ("linear",) * outputs),
    )
    return jh.StaticModel(inputs=columns("x", inputs), outputs=columns("y", outputs), layers=layers)


def random_dynamic(delays: tuple[int, ...], states: int, activations: tuple[str, ...]) -> Any:
    normal, neurons = np.random.default_rng(0).normal, len(activations)
    linear = states + len(delays) + 1
    return jh.DynamicModel(
        inputs=columns("u", len(delays)),
        outputs=columns("y", 1),
        activations=activations,
        hidden=normal(0, 1 / linear**0.5, (neurons, linear)),
        state=normal(0, 0.3 / (linear + neurons), (states, linear + neurons)),
        output=normal(size=(1, linear + neurons)),
        delays=delays,
        start_state=np.zeros(states),
        start_input=np.zeros(len(delays)),
    )


def activation_cost(name: str) -> float:
    """Instructions for each neuron, beyond those of its sum."""
    neurons = 16
    with_it, without = (random_static(2, (n,) * neurons, 1) for n in (name, "linear"))
    return (run(with_it).mean - run(without).mean) / neurons


def print_costs() -> None:
    print(f"{'':12}{'measured':>9}{'in use':>8}")
    for name, activation in jh.ACTIVATIONS.items():
        print(f"{name:12}{activation_cost(name):9.1f}{activation.cost:8}")

    sizes = itertools.product((1, 3, 6), (2, 12), (1, 3))
    models = [random_static(inputs, ("linear",) * n, outputs) for inputs, n, outputs in sizes]
    sizes = itertools.product([(0,), (4,), (3, 0, 7)], (1, 3, 8), (0, 4))
    models += [random_dynamic(delays, states, ("linear",) * n) for delays, states, n in sizes]
    parts = np.array(
        [[count_parts(model.graph)[part] for part in INSTRUCTIONS] for model in models]
    )
    counts = np.array([run(model).mean for model in models])
    fitted = np.linalg.lstsq(parts / counts[:, None], np.ones(len(models)))[0]
    for (part, used), value in zip(INSTRUCTIONS.items(), fitted, strict=True):
        print(f"{part:12}{value:9.1f}{used:8}")
    miss = np.abs([model.cost for model in models] / counts - 1).max()
    print(f"The costs in use miss by at most {miss:.0%} on these {len(models)} linear networks.")


def trained_models() -> dict[str, Any]:
    search = {"effort": 0.1, "progress": False}  # The cost matters here, not the last digit.
    points = np.random.default_rng(0).random((225, 2))
    heights = jh.benchmarks.hwang.SURFACES["harmonic"](points)
    return {
        "Hwang harmonic": jh.fit(points, heights, neurons=10, **search),
        "pendulum": jh.identify(*jh.benchmarks.pendulum(jax.random.key(0)), **search),
    }


def print_runs(models: dict[str, Any]) -> bool:
    print(
        "| Model | Structure | Estimate | Mean | Worst | Flash, bytes | Error / std | Self-test |"
    )
    print("|---" * 8 + "|")
    runs = {name: run(model) for name, model in models.items()}
    for name, (mean, worst, flash, error, passed) in runs.items():
        about = f"{name} | {models[name].structure} | {models[name].cost}"
        verdict = "passed" if passed else "FAILED"
        print(f"| {about} | {mean:.0f} | {worst} | {flash} | {error:.0e} | {verdict} |")
    return all(result.passed for result in runs.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, help="model files")
    parser.add_argument("--costs", action="store_true", help="measure the table of costs")
    options = parser.parse_args()
    if not has_tools():
        sys.exit("Install gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.")
    if options.costs:
        print_costs()
    elif not print_runs({path.stem: jh.load(path) for path in options.models} or trained_models()):
        sys.exit(1)


if __name__ == "__main__":
    main()
