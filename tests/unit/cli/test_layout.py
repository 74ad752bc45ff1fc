"""Text and tables at narrow widths."""

import re

import pytest

from ical_ray.cli.layout import Column, Table, wrap

LONG = "balance_not_updated_after_cheque_or_cash_deposit"


def shown(table, width):
    return [line.plain for line in table.lines(width)]


@pytest.mark.parametrize(
    ("text", "width", "lines"),
    [
        (f"by naming {LONG} always", 50, ["by naming", f"  {LONG}", "  always"]),
        (f"by naming {LONG}", 48, ["by naming", LONG]),
        (LONG, 40, ["balance_not_updated_after_cheque_or_", "  cash_deposit"]),
        ("a " + "x" * 50, 40, ["a", "x" * 50]),
        ("配送配送 配送配送", 12, ["配送配送", "  配送配送"]),
    ],
)
def test_a_name_stays_whole_if_a_line_can_hold_it_and_else_breaks_between_its_words(text, width, lines):
    assert wrap(text, width, "  ") == lines


@pytest.mark.parametrize("width", range(20, 121, 5))
def test_a_table_keeps_every_word_and_figure_within_its_width(width):
    table = Table("Class", [Column("F1"), Column("Precision"), Column("Verdict", is_number=False)])
    for name in LONG, f"{LONG} ↔ card_arrival", "ok":
        table.add_row(name, "78%", ">99%", "worse")
    lines = shown(table, width)
    text = "\n".join(lines)
    assert max(map(len, lines)) <= width
    assert set(LONG.split("_")) <= set(re.findall(r"[a-z]+", text))
    assert text.count(LONG) == (2 if width >= len(LONG) else 0)
    assert [text.count(cell) for cell in ("78%", ">99%", "worse")] == [3, 3, 3]


def test_a_long_name_runs_over_the_columns_and_its_figures_stay_in_them():
    table = Table("Class", [Column("F1"), Column("Rows")])
    table.add_row("pending_card_payment", "8%", "40")
    table.add_row("atm", "100%", "7")
    assert shown(table, 24) == [
        "Class           F1  Rows",
        "────────────────────────",
        "pending_card_payment",
        "                8%    40",
        "atm           100%     7",
    ]
