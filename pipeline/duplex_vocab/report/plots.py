"""The matplotlib figures of `compare` and `show`. Import it late: matplotlib loads slowly."""

from collections.abc import Mapping

from matplotlib import font_manager, pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import FuncFormatter
from wcwidth import wcswidth

from duplex_vocab.core.tally import log
from duplex_vocab.report.comparison import Figures, Grid
from duplex_vocab.report.formatting import rate

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:.3g}%")
_USUAL_MS = 80
_FILLS = {"pad": "#f4f4f4", "whole": "#cfe3f5", "cut": "#fbd9b5", "late": "#e3d7f4", "lost": "#f2a0a0"}
_MEANINGS = {
    "pad": "PAD (·) or EPAD (^)",
    "whole": "token",
    "cut": "token of a cut word",
    "late": "token of a moved word",
    "lost": "token cut off",
}
_COLUMN_INCHES, _ROW_INCHES = 0.34, 0.75


def _known(value: float | None) -> float:
    return float("nan") if value is None else value


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _bars(axes: Axes, title: str, chosen: Mapping[str, Figures]) -> None:
    for index, each in enumerate(chosen.values()):
        cut, raw, (low, high) = _known(each["cut_rate"]), _known(each["raw_cut_rate"]), each["interval"]
        axes.barh(index, cut, 0.65, color=colour(index))
        if each["words"]:
            axes.plot([low, high], [index, index], color="#222222", linewidth=1)
        axes.plot(raw, index, "D", markerfacecolor="white", markeredgecolor="#222222", markersize=5)
        unknown = f"\n{rate(each['unknown_rate'])} unknown tokens" if each["unknown_rate"] else ""
        end = max(raw, high if each["words"] else 0)
        axes.annotate(
            f"cut {rate(each['cut_rate'])}, raw {rate(each['raw_cut_rate'])}{unknown}",
            (end, index),
            (7, 0),
            textcoords="offset points",
            va="center",
            size=8,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
    first = next(iter(chosen.values()))
    axes.axvline(_known(first["floor"]), color="#666666", linestyle=":", linewidth=1.2)
    names = [f"{name}\n{each['size']:,} tokens" for name, each in chosen.items()]
    axes.set_yticks(range(len(chosen)), names, size=8, parse_math=False)
    axes.set_ylim(len(chosen) - 0.5, -0.5)
    axes.set_xlim(0, 1.45 * axes.get_xlim()[1])
    axes.xaxis.set_major_formatter(_PERCENT)
    facts = f"{first['frame_ms']} ms, {first['words']:,} words, {rate(first['left_out_share'])} left out"
    axes.set_title(f"{title}: {facts}", size=10, loc="left", parse_math=False)


def _sweep(axes: Axes, tokenizers: Mapping[str, list[Figures]]) -> None:
    for index, results in enumerate(tokenizers.values()):
        lengths = [each["frame_ms"] for each in results]
        axes.plot(lengths, [_known(each["cut_rate"]) for each in results], "o-", color=colour(index), ms=4)
    axes.plot(lengths, [_known(each["floor"]) for each in results], ":", color="#666666")
    axes.set_xscale("log")
    axes.set_xticks(lengths, [f"{length} ms" for length in lengths])
    axes.set_yscale("symlog", linthresh=0.001, linscale=0.4)
    axes.set_ylim(0, min(1.3 * axes.get_ylim()[1], 1))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.set_title("Cut rate by frame length", size=10, loc="left")


def plot_comparison(languages: Mapping[str, Mapping[str, list[Figures]]]) -> Figure:
    """Each language's results, by tokenizer and then by frame length."""
    tokenizers = next(iter(languages.values()))
    lengths = [each["frame_ms"] for each in next(iter(tokenizers.values()))]
    shown = min(range(len(lengths)), key=lambda index: abs(lengths[index] - _USUAL_MS))
    swept = len(lengths) > 1
    size = (7.5 + 3 * swept, len(languages) * max(0.42 * len(tokenizers) + 0.8, 2.4) + 0.4)
    figure, rows = pyplot.subplots(
        len(languages),
        1 + swept,
        figsize=size,
        layout="constrained",
        squeeze=False,
        width_ratios=[3, 2][: 1 + swept],
    )
    # Out of pyplot's hands, a notebook shows the returned figure once and not twice.
    pyplot.close(figure)
    for (title, own), row in zip(languages.items(), rows, strict=True):
        _bars(row[0], title, {name: results[shown] for name, results in own.items()})
        if swept:
            _sweep(row[1], own)
        for axes in row:
            axes.spines[["top", "right"]].set_visible(False)
    key = [
        Line2D([], [], color="#222222", linewidth=1, label="cut rate's 95% interval"),
        Line2D([], [], marker="D", ls="", mfc="white", mec="#222222", ms=5, label="raw rate"),
        Line2D([], [], color="#666666", linestyle=":", label="floor"),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False, fontsize=8)
    return figure


def _fonts(text: str) -> tuple[list[str], set[str]]:
    """Installed font families that between them draw the text, and the characters that none has."""
    missing, families = set(text), []
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    for font in sorted(upright, key=lambda font: (font.name != "DejaVu Sans", font.name, font.weight != 400)):
        if not missing or font.name in families or "Last Resort" in font.name:
            continue
        try:
            face = font_manager.get_font(font.fname)
        except (OSError, RuntimeError):  # removed since matplotlib listed it, or a bitmap font
            continue
        if drawn := {each for each in missing if face.get_char_index(ord(each))}:
            families.append(font.name)
            missing -= drawn
    return families, missing


def plot_grid(grid: Grid) -> Figure:
    lines: list[tuple[str, list[tuple[str, str]]]] = []
    for row in grid.rows:
        lines.append((row.name, [(cell.text, cell.kind) for cell in row.cells]))
        if any(row.lost):
            lines.append(("cut off", [(text, "lost") for text in row.lost]))
    texts = [grid.title, *grid.words, *(label for label, _ in lines)]
    families, missing = _fonts("".join(texts + [text for _, cells in lines for text, _ in cells]))
    if missing:
        log.warning(
            f"No font here has {len(missing)} of the characters, so they are drawn as numbers. Install Noto."
        )
    numbers = {ord(each): f"\\u{ord(each):04x}" for each in missing}

    columns = len(grid.words)
    size = (max(columns * _COLUMN_INCHES + 2.2, 8), len(lines) * _ROW_INCHES + 2)
    figure, axes = pyplot.subplots(figsize=size, layout="constrained")
    # Out of pyplot's hands, a notebook shows the returned figure once and not twice.
    pyplot.close(figure)
    style: dict = {"fontfamily": families, "parse_math": False}
    step = grid.frame_ms / 1000
    for column, word in enumerate(grid.words):
        if word:
            axes.axvline(grid.second(column), color="#555555", linewidth=0.6)
            axes.text(grid.second(column), -0.05, word.translate(numbers), rotation=30, fontsize=9, **style)
    used = set()
    for line, (_, cells) in enumerate(lines):
        for column, (text, kind) in enumerate(cells):
            if not text:
                continue
            used.add(kind)
            left, text = grid.second(column), text.translate(numbers)
            axes.add_patch(Rectangle((left, line), step, 1, facecolor=_FILLS[kind], edgecolor="white"))
            width = wcswidth(text)
            fit: dict = {"rotation": 90 if width > 4 else 0, "fontsize": max(min(8, 80 / width), 4)}
            axes.text(left + step / 2, line + 0.5, text, ha="center", va="center", **fit, **style)
    axes.set(xlim=(grid.second(0), grid.second(columns)), ylim=(len(lines), 0))
    labels = [label.translate(numbers) for label, _ in lines]
    axes.set_yticks([line + 0.5 for line in range(len(lines))], labels, **style)
    axes.set_xlabel(f"seconds ({grid.frame_ms} ms a frame)")
    axes.spines[:].set_visible(False)
    figure.suptitle(grid.title.translate(numbers), fontsize=10, **style)
    key = [
        Patch(facecolor=_FILLS[kind], label=meaning) for kind, meaning in _MEANINGS.items() if kind in used
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False, fontsize=8)
    return figure
