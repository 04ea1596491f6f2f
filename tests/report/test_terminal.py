"""The terminal's rendering of a document."""

from coreset.report.document import Bar, Document, Grid, Section
from coreset.report.terminal import print_summary


def fail():
    raise AssertionError("The terminal needs no page.")


def test_sections_stand_beside_their_headings_and_empty_ones_are_left_out(capsys):
    summary = [
        Section("Note", ["[red]first", "second"]),
        Section("Empty", grid=Grid([], header=["name"])),
        Section(
            "Scores", grid=Grid([("a", "1", Bar(1, 2, width=4)), ("b", "20", Bar(2, 2, width=4))], right_aligned=[1])
        ),
        Section("", grid=Grid([("wide", "row")], header=["x", "y"])),
    ]
    print_summary(Document({}, "Headline.", summary, build_pages=fail, footer="Footer."))
    assert capsys.readouterr().out.splitlines() == [
        "Headline.",
        "Note    [red]first",
        "        second",
        "Scores  a   1  ██",
        "        b  20  ████",
        "x     y",
        "wide  row",
        "Footer.",
    ]
