"""A line for each run, and the summary of them all."""

from collections import Counter

from tests.campaign.run import FAULTS


def describe(outcome):
    done = Counter(outcome.exercised)
    decisions = sum(count for what, count in done.items() if what.startswith("decisions"))
    line = (
        f"seed {outcome.seed:>3}  {'FAILED' if outcome.breaches else 'ok':<6} {outcome.seconds:4.0f} s  "
        f"{outcome.variant.mode:<8} {outcome.variant.tier:<10} "
        f"{len(outcome.faults):>2} faults  {done['launches']:>3} launches  {decisions:>2} decisions  "
        f"{done['evictions']:>3} evictions  {outcome.leaked} leaked  "
        f"surplus {outcome.surplus_within} within, {outcome.surplus_beyond} beyond  "
        f"at rest after {outcome.settling_seconds:.0f} s"
    )
    return "\n".join([line, *(f"    {each.rule}: {each.detail}" for each in outcome.breaches)])


def summary(outcomes):
    struck = Counter(kind for outcome in outcomes for kind in outcome.faults)
    exercised = sum((Counter(outcome.exercised) for outcome in outcomes), Counter())
    broken = Counter(each.rule for outcome in outcomes for each in outcome.breaches)
    sections = {
        f"Faults that struck, in {len(outcomes)} runs": {
            **{kind: struck[kind] for kind in FAULTS},
            "all": struck.total(),
        },
        "Runs with": dict(sorted(Counter(name for each in outcomes for name in each.variant.names).items())),
        "Exercised": dict(sorted(exercised.items())),
        "Rules broken": {**broken, "all": broken.total()},
        "Machines": {
            "leaked": sum(each.leaked for each in outcomes),
            "surplus, from a write within the settling time": sum(each.surplus_within for each in outcomes),
            "surplus, from a write beyond it": sum(each.surplus_beyond for each in outcomes),
        },
    }
    return "\n".join(
        f"\n{title}\n" + "\n".join(f"{count:>6}  {what}" for what, count in rows.items())
        for title, rows in sections.items()
    )
