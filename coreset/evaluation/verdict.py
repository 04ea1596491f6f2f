"""An evaluation's outcomes, in words."""

BETTER, SAME, WORSE = "better", "no clear gain", "worse"

Outcomes = dict[int, str]  # by size, beside random rows


def verdict_of(by_purpose: dict[str, Outcomes]) -> str:
    sentences = [_sentence(purpose, outcomes) for purpose, outcomes in by_purpose.items()]
    if not any(BETTER in outcomes.values() for outcomes in by_purpose.values()):
        sentences.insert(0, "On this data a coreset does not help.")
    return " ".join(sentences)


def _sentence(purpose: str, outcomes: Outcomes) -> str:
    better, same, worse = (_sizes_with(outcome, outcomes) for outcome in (BETTER, SAME, WORSE))
    if better:
        clauses = [f"A coreset --for {purpose} trains better than random rows at {better} rows"]
        clauses += [f"at {same} the gain is within noise"] if same else []
    else:
        clauses = [f"A coreset --for {purpose} trains no better than random rows, beyond noise"]
    clauses += [f"at {worse} it is worse"] if worse else []
    return "; ".join(clauses) + "."


def _sizes_with(outcome: str, outcomes: Outcomes) -> str:
    return ", ".join(f"{size:,}" for size in outcomes if outcomes[size] == outcome)
