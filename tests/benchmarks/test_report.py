from benchmarks.speed.report import report


def rounds(*values):
    return [{"value": value, "peak": 1 << 30} for value in values]


def test_ratios_are_speeds_over_the_peers():
    results = {
        "latency": {"PyTorch": rounds(6, 5, 70), "float32": rounds(2)},
        "transformer-decode": {"PyTorch": rounds(1), "CTranslate2": rounds(4), "exact": rounds(5)},
        "train": {"sliding": rounds(1), "fast": rounds(3)},
    }
    rows = [line.split("|") for line in report(results).splitlines()[2:]]
    ratios = {row[2].strip(): row[5].strip() for row in rows}
    assert ratios.items() >= {"float32": "3.00", "exact": "5.00", "fast": ""}.items()
