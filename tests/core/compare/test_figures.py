"""The styles and bands of plots, and tables as Markdown and LaTeX."""

from html import escape

import pytest
from markdown_it import MarkdownIt

from made_up import outcome, scored
from optk.compare.charts import charts, style_numbers
from optk.compare.ranking import rank
from optk.compare.variants import DEFAULT_OPTIMIZERS
from optk.recipe.optimizers import OPTIMIZERS
from optk.report.plots import draw, figure, line_style
from optk.report.table_formats import Table, latex, markdown


def looks(optimizers):
    return [(x["color"], x["linestyle"]) for x in map(line_style, style_numbers(optimizers))]


def test_an_optimizer_keeps_a_look_of_its_own_whatever_it_is_compared_with():
    alone = {name: looks([name])[0] for name in OPTIMIZERS}
    assert len(set(alone.values())) == len(OPTIMIZERS)
    assert looks(["my.Own", *DEFAULT_OPTIMIZERS])[1:] == [alone[x] for x in DEFAULT_OPTIMIZERS]
    assert len({colour for colour, _ in looks(["adamw", "my.Own", "muon", "adamw", "muon"])}) == 5
    assert len(set(looks(["adamw"] * 28))) == 28


def test_adams_dashes_lie_on_top_of_adamws_wider_line():
    adam, adamw = map(line_style, style_numbers(["adam", "adamw"]))
    assert adamw["linestyle"] == "-" != adam["linestyle"] and adam["color"] != adamw["color"]
    assert adam["zorder"] > adamw["zorder"] and adam["linewidth"] < adamw["linewidth"]


def test_a_band_spans_one_standard_deviation_over_seeds_and_a_diverged_variant_has_no_line():
    both = [
        scored("a", [outcome([8, 3]), outcome([8, 4]), outcome([8, 5])]),
        scored("x", [outcome([])] * 3),
    ]
    results = {"metric": "loss", "lengths": [], "ranking": rank(both, "a")[0]}
    with figure(1, 1) as canvas:
        draw(canvas, [charts(both, results)["loss-by-step"]])
    (axes,) = canvas.axes
    (band,) = axes.collections
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[100, 8], [200, 4]], []]
    assert set(map(tuple, band.get_paths()[0].vertices)) == {(100, 8), (200, 3), (200, 5)}


@pytest.mark.parametrize(
    "name", ["a|b", "<b>x</b> &amp;", "*a* _b_ `c` ~~d~~", "[a](b) ![c](d)", "a\\|b\\", "__a_b__"]
)
def test_a_name_stays_text_in_markdown(name):
    text = markdown([Table(name, [["variant", "loss"], [name, "1"]])], [f"Winner: {name}."])
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    shown = escape(name, quote=False)
    assert f"<h2>{shown}</h2>" in page and f"<p>Winner: {shown}.</p>" in page
    assert f">{shown}</td>" in page and ">1</td>" in page


def test_a_name_stays_text_in_latex():
    rows = [["variant", "loss"], ["[a]_b&c%\n\\input{x}--$#", "-1 ± 2e-5"]]
    lines = latex([Table("50%", rows)], ["A note\n\\bye"]).splitlines()
    assert r"{[}a{]}\_b\&c\% \textbackslash{}input\{x\}-{}-\$\# & $-$1 $\pm$ 2e-5 \\" in lines
    assert r"\caption{50\%}" in lines and r"\begin{tabular}{lr}" in lines
    assert lines[-1] == r"% A note \textbackslash{}bye"
