"""A backtest's summary, for people."""

from ea.cli.common import print_pairs
from ea.research.account_text import account_lines, headline, part_lines, result_lines
from ea.research.summary import Summary


def print_result(summary: Summary, every_statistic: bool) -> None:
    print(f"\n{headline(summary)}")
    print_pairs(result_lines(summary, every_statistic))
    print_account(summary)
    print(f"\n{summary.verdict}\n")


def print_account(summary: Summary) -> None:
    """Why the result is what it is."""
    for lines in (part_lines(summary.by_symbol), part_lines(summary.by_year), account_lines(summary)):
        if lines:
            print()
            print_pairs(lines)
    print("", *summary.costs, sep="\n")
    for warning in summary.warnings:
        print(f"\nWarning: {warning}")
