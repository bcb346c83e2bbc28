"""Measures the network models; docs/networks.md has the results. It needs the public data at ../shared/data.

python tests/bench/networks.py edges | activities | human | bsubtilis | search | pbmc | inferelator
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from driver import Bindings, Fit, bind, run
from scipy import sparse

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared/data"
ARRAYS = DATA / "bsubtilis/expression.tsv.gz"


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def split(gold: pd.DataFrame, seed: int, folder: Path) -> None:
    """Writes the network without a fifth of the genes' edges, and the rows of those genes."""
    held = gold.index[np.random.default_rng(seed).permutation(len(gold))[: len(gold) // 5]]
    prior = gold.copy()
    prior.loc[held] = 0
    prior.to_csv(folder / "prior.tsv", sep="\t")
    gold.loc[held].to_csv(folder / "gold.tsv", sep="\t")


def split_bsubtilis(seed: int, folder: Path) -> Bindings:
    gold = read(DATA / "bsubtilis/gold_standard.tsv.gz").loc[read(ARRAYS).index]
    split(gold.loc[:, gold.sum() > 0], seed, folder)
    return {"expression": ARRAYS, "network": folder / "prior.tsv"}


def score(scores: Path, folder: Path) -> str:
    found = json.loads(run("score", scores, folder / "gold.tsv", "--prior", folder / "prior.tsv", "--json"))
    return ", ".join(
        f"{name} {found[name]:.3f}" for name in ("aupr", "average_precision", "chance", "prior_aupr")
    )


def fit_and_score(model: str, data: Bindings, folder: Path, exports: list[str], *options: object) -> None:
    before = child_seconds()
    fit = Fit(model, data, *options)
    print(
        f"{model}: {fit.summary['status']} at step {fit.summary['steps']}, {child_seconds() - before:.1f} CPU s, "
        f"{fit.wall:.1f} s, {fit.memory / 1e9:.2f} GB"
    )
    for name in exports:
        (folder / "scores.tsv").write_text(run("export", fit.out, name))
        print(f"  {name}: {score(folder / 'scores.tsv', folder)}", flush=True)


def bsubtilis(arguments: argparse.Namespace, folder: Path) -> None:
    for seed in arguments.splits:
        fit_and_score("grn", split_bsubtilis(seed, folder), folder, ["edge"], *arguments.options)


def search(arguments: argparse.Namespace, folder: Path) -> None:
    """The search sees only the prior, and takes its validation genes from that."""
    for seed in arguments.splits:
        data, out, before = split_bsubtilis(seed, folder), folder / f"out{seed}", child_seconds()
        run("network", "--config", ROOT / "docs/pmf_grn.toml", *bind(data), "--out", out, *arguments.options)
        print((out / "search.tsv").read_text())
        print(
            f"split {seed}: {child_seconds() - before:.0f} CPU s, {score(out / 'scores.tsv', folder)}",
            flush=True,
        )


def simulate_counts(truth: pd.DataFrame, cells: int, path: Path) -> None:
    """Poisson counts whose log rates are each gene's level, its cell's depth and its TFs' activities."""
    rng = np.random.default_rng(0)
    effects = truth.to_numpy() * rng.uniform(0.3, 0.8, truth.shape)
    effects /= np.sqrt(np.maximum((effects**2).sum(1, keepdims=True), 1))
    weights = sparse.csr_matrix(effects, dtype="float32")
    levels = rng.normal(-3.1, 1.5, (len(truth), 1)).astype("float32")
    blocks = []
    for first in range(0, cells, 1000):
        size = min(1000, cells - first)
        activity = rng.standard_normal((truth.shape[1], size), "float32")
        rates = np.exp(weights @ activity + levels + 0.3 * rng.standard_normal(size, "float32"))
        blocks.append(sparse.csr_matrix(rng.poisson(rates.T), dtype="float32"))
    counts = sparse.vstack(blocks)
    anndata.AnnData(counts, var=pd.DataFrame(index=truth.index)).write_h5ad(path)
    print(f"{cells} cells x {len(truth)} genes, {counts.nnz / cells / len(truth):.1%} non-zero", flush=True)


def human(arguments: argparse.Namespace, folder: Path) -> None:
    """A gene has two regulators on average, and a third of the edges repress."""
    rng, genes, tfs = np.random.default_rng(1), arguments.genes, arguments.genes // 20
    is_edge = rng.random((genes, tfs)) < rng.lognormal(0, 0.7, tfs) * 1.6 / tfs
    truth = pd.DataFrame(is_edge * rng.choice([-1, 1, 1], is_edge.shape))
    truth = truth.add_prefix("g", axis=0).add_prefix("t", axis=1)
    split(truth, arguments.splits[0], folder)
    simulate_counts(truth, arguments.cells, folder / "counts.h5ad")
    data, out = {"expression": folder / "counts.h5ad", "network": folder / "prior.tsv"}, folder / "fit"
    commands: dict[str, list[object]] = {
        "fit": ["fit", "grn", *bind(data), "--out", out],
        "edge": ["export", out, "edge"],
        "its sd": ["export", out, "edge", "--stat", "sd"],
        "activity": ["export", out, "activity"],
        "report": ["report", out],
    }
    for name, command in commands.items():
        before = child_seconds()
        text, _, measures = run(*command, *arguments.options, measured=True).rstrip().rpartition("\n")
        print(
            f"{name}: {child_seconds() - before:.0f} CPU s, {float(measures.split()[1]) / 1e9:.2f} GB",
            flush=True,
        )
        if name == "edge":
            (folder / "scores.tsv").write_text(text)
    summary = json.loads((out / "summary.json").read_text())
    print(f"{summary['status']} at step {summary['steps']}, {score(folder / 'scores.tsv', folder)}")


def published(prefix: str, fewest_targets: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Samples by genes, and the signs of genes by TFs."""
    y = read(DATA / f"{prefix}expression.tsv.gz")
    y = y.loc[:, y.std() > 0]
    listed = pd.read_csv(DATA / f"{prefix}network.tsv.gz", sep="\t")
    network = listed.pivot(index="gene", columns="tf", values="sign").reindex(y.columns).fillna(0)
    return y, network.loc[:, (network != 0).sum() >= fewest_targets]


def saved(y: pd.DataFrame, network: pd.DataFrame, folder: Path) -> Bindings:
    y.rename_axis(index="sample").to_csv(folder / "expression.tsv", sep="\t")
    network.rename_axis(index="gene").to_csv(folder / "prior.tsv", sep="\t")
    return {"expression": folder / "expression.tsv", "network": folder / "prior.tsv"}


def edges(arguments: argparse.Namespace, folder: Path) -> None:
    """The validation of `famc network`, with the first split as its seed."""

    def validate(name: str, data: Bindings, *options: object) -> None:
        out = folder / name
        command = ["network", "grn", *bind(data), "--out", out, "--seed", arguments.splits[0]]
        print(name, run(*command, *options, *arguments.options), sep="\n")
        print(read(out / "probabilities.tsv").to_string(index=False), flush=True)

    validate("bsubtilis", {"expression": ARRAYS, "network": DATA / "bsubtilis/gold_standard.tsv.gz"})
    for prefix in ("mesc_semrau/", "yeast_tf_perturbations/induction_", "beeline_mdc/", "ecoli_precise/"):
        data = saved(*published(prefix, 5), folder)
        validate(prefix.split("/")[0], data)
    validate("ecoli_operons", data, "--groups", DATA / "ecoli_precise/operons.tsv.gz")


def activities(arguments: argparse.Namespace, folder: Path) -> None:
    """The perturbed TF's mean percentile among the TFs of its sample. The knockouts' network has no signs."""
    for name in ("induction", "knockout"):
        y, network = published(f"yeast_tf_perturbations/{name}_", 2)
        r = np.corrcoef(y - y.mean(), network.T)[: len(y), len(y) :]
        found = {
            "grn": Fit("grn", saved(y, network, folder), *arguments.options).table("export", "activity"),
            "linear model": pd.DataFrame(r / np.sqrt(1 - r**2), y.index, network.columns),
        }
        for method, activity in found.items():
            scores = (activity - activity.median()) / activity.std()
            ranks = ((scores if name == "induction" else scores.abs()).rank(axis=1) - 1) / (
                scores.shape[1] - 1
            )
            print(f"{name}, {method}: {np.mean([ranks.loc[tf, tf] for tf in y.index if tf in ranks]):.3f}")


def pbmc(arguments: argparse.Namespace, _: Path) -> None:
    prior = f"{DATA}/human_dorothea/dorothea_abc.tsv.gz:gene=target,tf=tf,mor"
    fit = Fit("grn", {"expression": DATA / "pbmc3k/pbmc3k_csc.h5ad", "network": prior}, *arguments.options)
    print(f"{fit.summary['status']} at step {fit.summary['steps']}, {child_seconds():.0f} CPU s")
    means = fit.table("export", "activity").groupby(read(DATA / "pbmc3k/cells.tsv.gz").iloc[:, 0]).mean()
    for kind, row in means.iterrows():
        ranks = row.rank(ascending=False)
        print(f"| {kind} | {', '.join(row.nlargest(5).index)} | {ranks['PAX5']:.0f} | {ranks['SPI1']:.0f} |")


def inferelator(arguments: argparse.Namespace, folder: Path) -> None:
    """BBSR with five bootstraps, on one core. It needs requirements-inferelator.txt."""
    from inferelator import MPControl, inferelator_workflow

    MPControl.set_multiprocess_engine("local")
    read(ARRAYS).T.to_csv(folder / "expression.tsv", sep="\t")
    for seed in arguments.splits:
        split_bsubtilis(seed, folder)
        (folder / "tfs.tsv").write_text("\n".join(read(folder / "prior.tsv").columns) + "\n")
        workflow = inferelator_workflow(regression="bbsr", workflow="tfa")
        workflow.set_file_paths(
            input_dir=str(folder),
            output_dir=str(folder / f"out{seed}"),
            expression_matrix_file="expression.tsv",
            tf_names_file="tfs.tsv",
            priors_file="prior.tsv",
            gold_standard_file="gold.tsv",
        )
        workflow.set_file_properties(expression_matrix_columns_are_genes=True)
        workflow.set_run_parameters(num_bootstraps=5, random_seed=seed)
        before = time.process_time()
        workflow.run().combined_confidences.to_csv(folder / "scores.tsv", sep="\t")
        print(
            f"split {seed}: {time.process_time() - before:.0f} CPU s, {score(folder / 'scores.tsv', folder)}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (edges, activities, human, bsubtilis, search, pbmc, inferelator)}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to famc.")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--splits", type=int, nargs="+", default=list(range(9)))
    parser.add_argument("--cells", type=int, default=10000, help="of the part human")
    parser.add_argument("--genes", type=int, default=20000, help="likewise, with a TF for every 20")
    arguments, options = parser.parse_known_args()
    arguments.options = options
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments, Path(folder))


if __name__ == "__main__":
    main()
