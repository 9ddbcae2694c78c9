"""Sets the measured speeds beside their goals, and describes the outcomes as text."""

from collections.abc import Mapping

from benchmarks.accelerator.job import Figures
from benchmarks.accelerator.runner import Outcome

#: The goals for the 7B shape on one H100.
GOAL_SHARE_OF_PEAK = 0.5
GOAL_SECONDS_A_SENTENCE = 0.02


def speed(outcomes: Mapping[str, Outcome]) -> dict[str, Figures]:
    """Derives the figures of training and of decoding from the parts that have passed so far."""
    passed = {name: o["figures"] for name, o in outcomes.items() if o["status"] == "passed"}
    results: dict[str, Figures] = {}
    if "train" in passed and "device" in passed:
        device = passed["device"]
        peak = device["count"] * (device["peak_flops"] or device["matrix_flops"])
        share = passed["train"]["useful_flops"] / peak
        results["train"] = {
            "share_of_peak": share,
            "peak_is": "stated" if device["peak_flops"] else "measured",
            "goal": GOAL_SHARE_OF_PEAK,
            "goal_met": share >= GOAL_SHARE_OF_PEAK,
        }
    if "decode" in passed:
        seconds = 1 / passed["decode"]["sentences_a_second"]
        results["decode"] = {
            "seconds_a_sentence": seconds,
            "goal": GOAL_SECONDS_A_SENTENCE,
            "goal_met": seconds <= GOAL_SECONDS_A_SENTENCE,
        }
    for name, figures in results.items():
        if peer := passed.get(f"torch-{name}"):
            ratio = passed[name]["sentences_a_second"] / peer["sentences_a_second"]
            figures["ratio_to_pytorch"] = ratio
    return results


def unsuccessful(outcomes: Mapping[str, Outcome]) -> list[str]:
    """Lists the parts that failed, timed out or were not run."""
    return [name for name, o in outcomes.items() if o["status"] not in ("passed", "skipped")]


def describe_part(name: str, outcome: Outcome) -> str:
    """Describes an outcome in one line, followed by its warnings and its log's last line."""
    figures = outcome.get("figures", {})
    if "reason" in outcome:
        detail = outcome["reason"].partition("\n")[0]
    elif "errors" in figures:
        detail = (
            f"off by {max(figures['errors'].values()):.2g}, of {figures['tolerance']:g} allowed"
        )
    elif "sentences_a_second" in figures:
        detail = f"{figures['sentences_a_second']:.3g} sentences/s"
    else:
        detail = figures.get("kind", "")
    line = f"{name:16}{outcome['status']:10}{outcome['seconds']:5.0f} s  {detail}".rstrip()
    notes = [f"warning: {text}" for text in outcome.get("warnings", ())]
    notes += [f"log: {text}" for text in outcome.get("log", "").strip().splitlines()[-1:]]
    return "\n  ".join([line, *notes])


def summary(outcomes: Mapping[str, Outcome], tiny: bool) -> str:
    """Describes the speeds, and names the parts that went wrong."""
    lines = [""]
    for name, figures in speed(outcomes).items():
        if name == "train":
            line = f"Training: {figures['share_of_peak']:.0%} of the {figures['peak_is']} peak"
            goal = f"{figures['goal']:.0%}"
        else:
            line = f"Beam 4: {figures['seconds_a_sentence']:.3g} s a sentence"
            goal = f"{figures['goal']} s"
        if "ratio_to_pytorch" in figures:
            line += f", {figures['ratio_to_pytorch']:.2f} times PyTorch's speed"
        if not tiny:
            line += (
                f". The goal on one H100, {goal}, is {'met' if figures['goal_met'] else 'missed'}"
            )
        lines.append(f"{line}.")
    wrong = unsuccessful(outcomes)
    lines.append(f"These parts did not pass: {', '.join(wrong)}." if wrong else "No part failed.")
    return "\n".join(lines)
