import numpy as np
import pytest
from scipy.signal import lfilter

from jaxheur.benchmarks.processes import PROCESSES, process
from jaxheur.identification.feedback import check_no_feedback
from jaxheur.identification.records import read_log
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import create_tasks

ROW_COUNT = 600
STEPS = np.repeat(np.random.default_rng(1).normal(size=ROW_COUNT // 50), 50)


def check_log(inputs, outputs):
    log = read_log(inputs, outputs, None, None, None, None)
    check_no_feedback(log, create_tasks(log.records, ("abs",), 0, IdentifySettings())[1])


def simulate_loop(set_point=1.0, delay=0, limit=np.inf, test_signal=0.0):
    """The plant x' = 0.9 x + 0.2 u under PI control, with a disturbance and sensor noise."""
    noise = np.random.default_rng(0).normal(0, 0.05, (ROW_COUNT, 3))
    state, integral, pending, rows = 1.0, 0.5, [0.5] * delay, []
    for target, (sensor, load, dither) in zip(set_point + np.zeros(ROW_COUNT), noise, strict=True):
        y = state + sensor
        integral += 0.1 * (target - y)
        pending.append(min(target - y + integral + test_signal * dither, limit))
        u = pending.pop(0)
        state = 0.9 * state + 0.2 * u + load
        rows.append((u, y))
    return np.array(rows).T


@pytest.mark.parametrize("decimals", [15, 3, 2])
@pytest.mark.parametrize("options", [{}, {"delay": 2}, {"limit": 0.7}])
def test_check_rejects_constant_set_point(options, decimals):
    with pytest.raises(ValueError, match="feedback"):
        check_log(*simulate_loop(**options).round(decimals))


def test_check_rejects_regulated_input_among_others():
    u, y = simulate_loop(STEPS)
    with pytest.raises(ValueError, match="the input 'valve'"):
        check_log({"set_point": STEPS, "valve": u}, y)
    records = simulate_loop(1.0), simulate_loop(3.0)
    with pytest.raises(ValueError, match="feedback"):
        check_log([u for u, _ in records], [y for _, y in records])


def test_check_accepts_excited_loop():
    check_log(*simulate_loop(STEPS))
    check_log(*simulate_loop(test_signal=1.0))


def test_check_accepts_open_loop_logs():
    for name in ("linear", "saturation", "integrator", "dead_time"):
        check_log(*process(name, 0, ROW_COUNT, noise=0.0)[:2])
    for name in PROCESSES:
        check_log(*process(name, 0, ROW_COUNT)[:2])
    check_log(STEPS, lfilter([0.5, 0.2], [1, -0.8], STEPS))
    u, noise = np.random.default_rng(0).normal(size=(2, ROW_COUNT))
    check_log(u, 2 * u + 0.02 * noise)
