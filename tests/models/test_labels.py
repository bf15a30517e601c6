import pytest

from jaxheur.models.labels import Label, match_columns


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Label("P (mW)"), Label("P (MW)")),
        (Label("P (mW)"), Label("p (mw)")),
        (Label("P_mW"), Label("p_MW")),
        (Label("P (mW)"), Label("P", "MW")),
        (Label("p [mPa]"), Label("p [MPa]")),
        (Label("x (nm)"), Label("x (Nm)")),
        (Label("x (ms)"), Label("x (mS)")),
        (Label("R (mOhm)"), Label("R (MOhm)")),
        (Label("T", "degC"), Label("T", "degF")),
        (Label("T (inlet)", "degC"), Label("T (inlet)", "K")),
        (Label("T (inlet)", "degC"), Label("T (outlet)", "degC")),
    ],
)
def test_different_units_never_match(first, second):
    assert match_columns(first, [second]) == match_columns(second, [first]) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Label("P (mW)"), Label("p", "mW")),
        (Label("P (kW)"), Label("P [KW]")),
        (Label("P (mW)"), Label("P")),
        (Label("Flow (l/min)"), Label("FLOW (L/MIN)")),
        (Label("V (ml)"), Label("V (mL)")),
        (Label("n (rpm)"), Label("N (RPM)")),
        (Label("U (V)"), Label("u (v)")),
        (Label("x (µm)"), Label("x (μm)")),
        (Label("T (°C)"), Label("T", "deg C")),
        (Label("T (inlet)"), Label("T (Inlet)", "degC")),
    ],
)
def test_spellings_of_one_unit_match(first, second):
    assert match_columns(first, [second]) == match_columns(second, [first]) == [0]
