"""The costs, against the exported C itself."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import jaxheur as jh
from jaxheur.models.cost import estimate_dense_cost

ALL = tuple(jh.ACTIVATIONS)


@pytest.fixture(scope="module")
def cortex():
    path = Path(__file__).parents[2] / "experiments" / "cortex_m4.py"
    script = SimpleNamespace(**runpy.run_path(str(path)))
    if not script.has_tools():
        pytest.skip("needs gcc-arm-none-eabi and qemu-system-arm")
    return script


@pytest.mark.parametrize("activations", [(), ALL], ids=len)
def test_sizes_alone_give_a_dense_models_cost(static, activations):
    table = static(activations) if activations else static()
    assert table.estimate_cost() == estimate_dense_cost(3, activations, 2)


def test_operations_are_those_in_the_code(static, tmp_path):
    model = static(["tanh", "linear", "tanh"], inputs=[(name, 1.0, 2.0) for name in "abc"])
    model.layers[0].weights[0, :2] = 0
    code = jh.export_c(model, tmp_path, self_test=False).files[1].read_text()
    cost = model.estimate_cost()
    assert cost.multiplications == code.count(" * ")
    assert cost.additions == code.count(" + ") + code.count(" - ")
    assert cost.bytes == 4 * len(re.findall(r"\df\b", code))
    assert cost.activations == {"tanh": 2}


def test_emulator_counts_exactly(cortex, tmp_path):
    (tmp_path / "f.c").write_text(r'void f(void) { __asm__(".rept 100\nnop\n.endr"); }')
    (tmp_path / "main.c").write_text("void f(void); int main(void) { f(); f(); }")
    assert cortex.emulate(tmp_path, "f", "f.c main.c")[:2] == (102, 102)  # With call and return.


@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_estimate_holds_on_a_cortex_m4(request, cortex, kind):
    model = request.getfixturevalue(kind)(ALL)
    run = cortex.run(model)
    assert run.passed and run.error < 1e-3
    assert model.cost == pytest.approx(run.mean, rel=0.15)
