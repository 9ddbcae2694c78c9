from benchmarks.speed.report import report


def rounds(*values):
    return [{"value": value, "peak": 1 << 30} for value in values]


def test_ratios_are_speeds_and_only_ours_are_corrected_for_the_matrix_rates():
    results = {
        "latency": {"PyTorch": rounds(6, 5, 70), "float32": rounds(2)},
        "transformer-decode": {"PyTorch": rounds(1), "CTranslate2": rounds(4), "exact": rounds(5)},
        "train": {"sliding": rounds(1), "fast": rounds(3)},
    }
    rates = dict.fromkeys(results, {"PyTorch": rounds(100), "JAX": rounds(200)})  # noqa: RUF024
    rows = [line.split("|") for line in report(results, rates).splitlines()[2:]]
    ratios = {row[2].strip(): (row[5].strip(), row[6].strip()) for row in rows}
    assert ratios["float32"] == ("3.00", "1.50") and ratios["exact"] == ("5.00", "2.50")
    assert ratios["CTranslate2"] == ("4.00", "") and ratios["fast"] == ("", "")
