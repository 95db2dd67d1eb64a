"""The paper's Figure 2, and the scaling slices."""

from pathlib import Path

from matplotlib.figure import Figure

from sspe.research.simulator.analysis import effect
from sspe.research.simulator.configurations import SLICES, scaling_slice
from sspe.research.simulator.policies import POLICIES
from sspe.research.simulator.study import Results, values

TITLES = {
    "preq": "Cumulative reward ↑",
    "final": "Final performance ↑",
    "forget": "Forgetting ↓",
    "harm": "Harmful updates ↓",
}
AXES = {"capabilities": "Capabilities K", "batches": "Batches per capability m"}
COLOURS = dict(zip(POLICIES, ("0.6", "C1", "C3", "C4", "C2", "C0", "0.2"), strict=True))
FIGURE_2 = ("skillgrad", "skillopt", "sspe")


def draw(results: Results, folder: Path) -> list[Path]:
    figures = {"figure2.png": _outcomes(results)}
    if all(config in results for name in SLICES for config in scaling_slice(name)):
        figures["scaling.png"] = _slices(results)
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / name, dpi=120)
    return [folder / name for name in figures]


def _outcomes(results: Results) -> Figure:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    names, colours = [POLICIES[p].title for p in FIGURE_2], [COLOURS[p] for p in FIGURE_2]
    for axes, (metric, title) in zip(figure.subplots(1, 4), TITLES.items(), strict=True):
        means, margins = zip(*(effect(values(results, p, metric)) for p in FIGURE_2), strict=True)
        axes.bar_label(axes.bar(names, means, yerr=margins, color=colours), fmt="%.3f")
        axes.set(title=title)
        axes.margins(y=0.12)
    return figure


def _slices(results: Results) -> Figure:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    for row, (name, sizes) in zip(figure.subplots(2, 4), SLICES.items(), strict=True):
        points = {config: results[config] for config in scaling_slice(name)}
        for axes, (metric, title) in zip(row, TITLES.items(), strict=True):
            for key, policy in POLICIES.items():
                means = values(points, key, metric).mean(axis=1)
                style = "--." if key == "skillopt" else "-o"  # it lies on top of SkillGrad
                axes.plot(sizes, means, style, color=COLOURS[key], label=policy.title)
            axes.set(title=title, xlabel=AXES[name], xticks=sizes)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure
