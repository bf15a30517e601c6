"""The binary formats that need an extra."""

import io
import struct
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

FAST, SLOW = np.array([1.5, 2.5, 3.5, 4.5]), np.array([7.0, 8.0])
MERGED = np.c_[FAST, [7, np.nan, 8, np.nan]]
MATLAB_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"


def write_tdms(*channels):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(file := io.BytesIO()) as writer:
        writer.write_segment([nptdms.ChannelObject(*channel) for channel in channels])
    return file.getvalue()


def test_tdms_waveforms(read):
    table = read(
        write_tdms(
            ("a", "u", FAST, {"wf_increment": 0.1, "unit_string": "V"}),
            ("a", "y", SLOW, {"wf_increment": 0.2}),
            ("b", "y", SLOW, {"wf_increment": 1.0, "wf_xunit_string": "Hz"}),
        )
    )
    assert (table.names, table.units) == (("time", "u", "a.y"), ("s", "V", ""))
    assert_array_equal(table.select("u,a.y")[1], MERGED)
    assert_allclose(table.time(), [0, 0.1, 0.2, 0.3])


def test_tdms_start_times_align_channels(read):
    start = np.datetime64("2024-01-31T10:00:00", "us")
    early, late = (
        {"wf_increment": 1.0, "wf_start_time": start + np.timedelta64(s, "s")} for s in (0, 2)
    )
    table = read(write_tdms(("a", "u", FAST, early), ("a", "y", SLOW, late)))
    assert_array_equal(table.select("y")[1][:, 0], [np.nan, np.nan, 7, 8])


def test_tdms_time_channel(read):
    time = ("a", "Time", FAST, {"wf_increment": 1.0, "unit_string": "ms"})
    assert_allclose(read(write_tdms(time, ("a", "u", FAST))).time(), FAST / 1000)


@pytest.mark.parametrize("version", ["3.30", "4.10"])
def test_mdf(read, tmp_path, version):
    asammdf = pytest.importorskip("asammdf")
    time = 0.1 * np.arange(4)
    with asammdf.MDF(version=version) as file:
        file.append([asammdf.Signal(FAST / 2, time, "V", "u", conversion={"a": 2, "b": 0})])
        file.append([asammdf.Signal(SLOW, time[::2], name="y")])
        table = read(file.save(tmp_path / "log").read_bytes())
    assert_array_equal(table.select("u (V),y")[1], MERGED)
    assert_allclose(table.time(), time)


def test_mdf_invalid_samples_are_missing(read, tmp_path):
    asammdf = pytest.importorskip("asammdf")
    time, is_invalid = np.arange(4.0), np.array([False, True, False, True])
    with asammdf.MDF() as file:
        y = asammdf.Signal(np.array([7.0, 0, 8, 0]), time, name="y", invalidation_bits=is_invalid)
        file.append([asammdf.Signal(FAST, time, name="u"), y])
        table = read(file.save(tmp_path / "log").read_bytes())
    assert_array_equal(table.select("u,y")[1], MERGED)


def test_ulog(read):
    pytest.importorskip("pyulog")
    messages = [(b"F", b"motor:uint64_t timestamp;float[1] rpm;")]
    messages += [(b"A", struct.pack("<BH", index, index) + b"motor") for index in (0, 1)]
    for index, values in enumerate([FAST, SLOW]):
        for row, value in enumerate(values):
            messages.append((b"D", struct.pack("<HQf", index, 4000 * (index + 1) * row, value)))
    body = b"".join(struct.pack("<Hc", len(payload), kind) + payload for kind, payload in messages)
    table = read(b"ULog\x01\x12\x35\x01" + bytes(8) + body)
    assert_array_equal(table.select("motor.rpm[0],motor_1.rpm[0]")[1], MERGED)
    assert_allclose(table.time(), 0.004 * np.arange(4))


def test_matlab_7_3(read):
    h5py = pytest.importorskip("h5py")
    variables = {"log/u": FAST[None], "X": MERGED.T, "Ts": [[0.5]], "title": np.ones((9, 1), "u2")}
    with h5py.File(content := io.BytesIO(), "w", userblock_size=512) as file:
        for name, values in variables.items():
            matlab_class = np.bytes_("char" if name == "title" else "double")
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = matlab_class
    table = read(MATLAB_HEADER + content.getvalue()[len(MATLAB_HEADER) :])
    assert_array_equal(table.select("log.u,X_2")[1], MERGED)
    assert table.time()[1] == 0.5


@pytest.mark.parametrize(
    ("module", "extra", "signature"),
    [
        ("h5py", "mat73", MATLAB_HEADER),
        ("nptdms", "tdms", b"TDSm"),
        ("asammdf", "mdf", b"MDF     4.10"),
        ("pyulog", "ulog", b"ULog\x01\x12\x35"),
    ],
)
def test_missing_extra_is_named(read, monkeypatch, module, extra, signature):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"{module} is not installed.*\[{extra}\]"):
        read(signature + bytes(100))


@pytest.mark.parametrize("signature", [MATLAB_HEADER, b"TDSm", b"ULog\x01\x12\x35"])
def test_damaged_file(read, signature):
    with pytest.raises(ValueError, match=r"log\.csv: "):
        read(signature + bytes(100))
