"""A fit whose data stay on disk is saved, resumed, exported and used as one that holds them is."""

import io
import json
import subprocess
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import Famc
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from test_network import LINEAR
from test_report import embedded
from test_streaming import cells, counts, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

# The program alone takes more, so all that can be streamed is, in the shortest runs.
NO_ROOM = ("--memory", "1M")
# A view as it is bound, one that stays sparse and one that does not, with a statistic over the cells.
VIEWS = """
axis cell, batch, kind, gene, protein, peak
axis factor = 3
data rna[cell, gene]
data adt[cell, protein]
data atac[cell, peak]
data group[cell] : batch
data marks[gene, kind]
latent z[cell, factor] ~ Normal(0, 1)
latent w[gene, factor] ~ Normal(0, 1)
latent u[protein, factor] ~ Normal(0, 1)
latent v[peak, factor] ~ Normal(0, 1)
latent noise[batch] ~ LogNormal(0, 1)
observe rna ~ Normal(sum(factor, z * w), noise[batch = group])
let logs = log1p(adt)
observe logs ~ Normal(sum(factor, z * u), noise[batch = group])
let centred = atac - mean(cell, atac)
observe centred ~ Normal(sum(factor, z * v), noise[batch = group])
let length[cell] = sum(factor, z^2)
let marked[cell, kind] = sum(gene, sum(factor, z * w) * marks)
let residual[cell, gene] = rna - sum(factor, z * w)
"""


def write_views(folder, rows=1000, seed=0, storage="csr"):
    rng = np.random.default_rng(seed)
    rna = cells(with_gaps(counts(rows, 700, seed=seed)), storage)
    rna.obs["batch"] = rng.choice(["a", "b", "c"], rows)
    rna.write_h5ad(folder / "rna.h5ad")
    cells(counts(800, 400, seed=seed + 1), storage, rng.permutation(rows)[:800]).write_h5ad(
        folder / "adt.h5ad"
    )
    cells(counts(rows, 300, 0.7, seed + 2), "dense").write_h5ad(folder / "atac.h5ad")
    pd.DataFrame(rng.random((700, 2)), rna.var_names, ["x", "y"]).to_csv(folder / "marks.csv")
    (folder / "m.fam").write_text(VIEWS)
    sources = [f"{name}={folder}/{name}.h5ad" for name in ("rna", "adt", "atac")]
    return [
        word for source in [*sources, f"group={folder}/rna.h5ad:obs/batch"] for word in ("--data", source)
    ]


def contents(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda name, one: found.update({name: one[()]} if isinstance(one, h5py.Dataset) else {})
        )
    return found


def assert_same_contents(one, other, tolerance):
    assert list(one) == list(other)
    for name, values in one.items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(other[name], values, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(other[name], values, err_msg=name)


def part(path, prefix):
    return {name: values for name, values in contents(path).items() if name.startswith(prefix)}


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """A runner in a folder with a fit that held its data, and that fit's command."""
    famc = Famc(tmp_path_factory.mktemp("views"))
    command = ["fit", "m.fam", *write_views(famc.folder), "--data", "marks=marks.csv"]
    famc(*command, "--steps", 40, "--out", "held")
    return famc, command


def test_streamed_data_are_saved_as_held_ones_are_and_resume(views):
    famc, command = views
    said = famc(*command, "--steps", 20, "--out", "streamed", ranks=2).stderr
    assert said.count("streamed from disk") == 3
    held, streamed = (famc.folder / name / "fit.h5" for name in ("held", "streamed"))
    assert_same_contents(part(held, ("data", "labels")), part(streamed, ("data", "labels")), 0)
    said = famc(*command, "--steps", 40, "--out", "streamed", "--resume", ranks=3).stderr
    assert "Resuming from step 20" in said
    assert_same_contents(part(held, "data"), part(streamed, "data"), 0)


def test_one_changed_entry_of_streamed_data_stops_a_resume(famc):
    values = counts()
    cells(values).write_h5ad(famc.folder / "a.h5ad")
    command = ["fit", "glm_pca", "--data", "counts=a.h5ad", "--steps", 3, "--out", "fit", "--resume"]
    famc(*command)
    values[1199, 3] += 1
    cells(values).write_h5ad(famc.folder / "a.h5ad")
    assert "the values of 'counts' have changed" in famc(*command, status=2, ranks=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        ["export", "z"],
        ["export", "length", "--stat", "sd"],
        ["export", "residual"],
        ["predict", "centred"],
        ["predict", "rna", "--stat", "sd"],
    ],
)
def test_a_table_is_the_same_in_runs(views, command):
    famc, _ = views
    whole, in_runs = (famc.table(command[0], "held", *command[1:], *more) for more in ((), NO_ROOM))
    pd.testing.assert_frame_equal(in_runs, whole, check_dtype=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["z", "logs"])
def test_new_samples_are_placed_alike_when_streamed(views, tmp_path, name):
    famc, _ = views
    new = write_views(tmp_path, rows=900, seed=5, storage="csc")
    del new[2:4]  # they lack a view
    held, streamed = (famc("predict", "held", name, *new, *more) for more in ((), NO_ROOM))
    assert streamed.stderr.count("streamed from disk") == 2
    tables = [pd.read_csv(io.StringIO(done.stdout), sep="\t", index_col=0) for done in (streamed, held)]
    pd.testing.assert_frame_equal(*tables, atol=0.01)


def test_a_table_that_is_not_along_the_samples_needs_room(views):
    famc, _ = views
    assert "--memory leaves" in famc("export", "held", "w", *NO_ROOM, status=2).stderr


@pytest.mark.parametrize("kind", ["h5ad", "h5mu", "mofa"])
def test_a_file_is_the_same_in_runs(views, kind):
    famc, _ = views
    famc("export", "held", "--format", kind, "--to", f"whole.{kind}")
    famc("export", "held", "--format", kind, "--to", f"runs.{kind}", *NO_ROOM)
    assert_same_contents(*(contents(famc.folder / f"{name}.{kind}") for name in ("whole", "runs")), 1e-4)


def numbers_and_rest(value):
    """A report's data as its numbers, and all else with those left out."""
    numbers = []
    rest = json.loads(
        value, parse_float=lambda x: numbers.append(float(x)), parse_int=lambda x: numbers.append(int(x))
    )
    return numbers, rest


def test_the_report_is_the_same_in_runs(views):
    famc, _ = views
    pages = []
    for more in ((), NO_ROOM):
        famc("report", "held", *more)
        pages.append(numbers_and_rest(json.dumps(embedded(famc.folder / "held"))))
    assert pages[1][1] == pages[0][1]
    assert len(pages[0][0]) > 6000
    assert_allclose(pages[1][0], pages[0][0], rtol=2e-3, atol=1e-6)


def test_the_report_shows_where_streamed_data_are_missing(famc):
    values = with_gaps(counts())
    cells(values).write_h5ad(famc.folder / "a.h5ad")
    famc("fit", "glm_pca", "--data", "counts=a.h5ad", "--steps", 1, "--out", "fit")
    famc("report", "fit", *NO_ROOM)
    page = embedded(famc.folder / "fit")["fit"]
    assert_allclose(
        page["sets"][0]["views"][0]["missing"], np.isnan(values).reshape(400, -1).mean(1), rtol=0.05
    )
    famc("report", "fit")
    free = embedded(famc.folder / "fit")["fit"]["sets"][0]
    assert page["sets"][0]["active"] == free["active"]
    assert_allclose(page["sets"][0]["views"][0]["shares"], free["views"][0]["shares"], rtol=2e-3)


def test_a_posterior_beyond_the_budget_is_refused(famc):
    cells(counts(9000, 20)).write_h5ad(famc.folder / "a.h5ad")
    famc("fit", "mofa", "--data", "rna=a.h5ad", "--set", "factor=40", "--steps", 1, "--out", "fit")
    assert "the posterior are held whole" in famc("export", "fit", "z", *NO_ROOM, status=2).stderr


def test_a_damaged_index_is_refused_when_streamed(views, tmp_path):
    famc, _ = views
    (tmp_path / "fit.h5").write_bytes((famc.folder / "held/fit.h5").read_bytes())
    with h5py.File(tmp_path / "fit.h5", "r+") as file:
        file["data/rna/columns"][-1] = 700
    assert "may be damaged" in famc("export", tmp_path, "z", *NO_ROOM, status=2).stderr


def test_factors_that_are_not_along_the_samples_are_exported_whole(famc):
    model = """
    axis cell, spot, gene
    axis factor = 2
    data a[cell, gene]
    data b[spot, gene]
    latent w[gene, factor] ~ Normal(0, 1)
    latent y[cell, factor] ~ Normal(0, 1)
    latent z[spot, factor] ~ Normal(0, 1)
    observe a ~ Normal(sum(factor, y * w), 1)
    observe b ~ Normal(sum(factor, z * w), 1)
    """
    (famc.folder / "m.fam").write_text(model)
    values = counts(300)
    cells(values).write_h5ad(famc.folder / "a.h5ad")
    famc("fit", "m.fam", "--data", "a=a.h5ad", "--data", "b=a.h5ad", "--steps", 5, "--out", "fit")
    famc("export", "fit", "--format", "h5mu", "--to", "a.h5mu", *NO_ROOM)
    with h5py.File(famc.folder / "a.h5mu") as file:
        assert_array_equal(anndata.io.read_elem(file["mod/a/X"]).toarray(), values.T)


BUDGET = 250_000_000
PEAK = (
    "import resource, subprocess, sys; done = subprocess.run(sys.argv[1:]);"
    "print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr);"
    "sys.exit(done.returncode)"
)


def within_budget(famc, *arguments):
    """A child's peak starts at its parent's, so a small process stands between."""
    command = [sys.executable, "-c", PEAK, famc.executable, *map(str, arguments), "--memory", str(BUDGET)]
    done = subprocess.run(command, cwd=famc.folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert int(done.stderr.split()[-1]) < BUDGET, arguments
    return done


def test_data_larger_than_the_budget_are_fitted_exported_and_placed(famc):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((70_000, 2), "float32")
    values = z @ rng.standard_normal((2, 1000), "float32") + rng.standard_normal((70_000, 1000), "float32")
    assert values.nbytes > BUDGET
    cells(values, "dense").write_h5ad(famc.folder / "a.h5ad")
    data = ["--data", "rna=a.h5ad"]
    fit = ["fit", "mofa", *data, "--set", "factor=2", "--out", "fit", "--resume"]
    assert "streamed from disk" in within_budget(famc, *fit, "--steps", 10).stderr
    within_budget(famc, *fit, "--steps", 20)
    famc(*fit[:-2], "free", "--steps", 20)
    held, free = (
        pd.read_csv(famc.folder / f"{out}/variance_explained.tsv", sep="\t") for out in ("fit", "free")
    )
    pd.testing.assert_frame_equal(held, free, rtol=1e-3)

    within_budget(famc, "export", "fit", "--format", "h5ad", "--to", "b.h5ad")
    exported = anndata.read_h5ad(famc.folder / "b.h5ad")
    assert not sparse.issparse(exported.X)
    assert np.array_equal(exported.X, values)
    within_budget(famc, "report", "fit")

    placed = within_budget(famc, "predict", "fit", "z", *data)
    assert "streamed from disk" in placed.stderr
    for found in (exported.obsm["X_famc"], pd.read_csv(io.StringIO(placed.stdout), sep="\t", index_col=0)):
        unexplained = np.linalg.lstsq(found, z)[1] / (z**2).sum(0)
        assert unexplained.max() < 0.02
    assert (
        "--memory leaves" in famc("compare", "mofa", *data, "--memory", BUDGET, "--out", "c", status=2).stderr
    )


def test_data_that_would_leave_no_room_for_the_latents_are_streamed(famc):
    cells(counts(40_000, 500, 0.5), "dense").write_h5ad(famc.folder / "a.h5ad")
    for factors, streams in ((2, False), (130, True)):
        said = famc("check", "mofa", "--data", "rna=a.h5ad", "--set", f"factor={factors}", "--memory", "400M")
        assert ("streamed from disk" in said.stdout) == streams


def test_a_network_is_inferred_from_streamed_data_and_resumes(famc):
    rng = np.random.default_rng(0)
    truth = np.eye(4, dtype="float32")[np.arange(500) % 4]
    activity = rng.standard_normal((50_000, 4), "float32")
    data = cells(activity @ truth.T + rng.standard_normal((50_000, 500), "float32"), "dense")
    data.write_h5ad(famc.folder / "a.h5ad")
    pd.DataFrame(truth, data.var_names, list("abcd")).to_csv(famc.folder / "prior.csv")
    (famc.folder / "m.fam").write_text(LINEAR)
    inputs = ["--data", "expression=a.h5ad", "--data", "network=prior.csv"]
    command = ["network", "m.fam", *inputs, "--steps", 30, "--out", "out", "--resume"]
    assert "streamed from disk" in within_budget(famc, *command).stderr
    assert pd.read_csv(famc.folder / "out/search.tsv", sep="\t").aupr[0] > 0.95
    found = pd.read_csv(famc.folder / "out/fit/activity.tsv", sep="\t", index_col=0)
    assert list(found.index) == list(data.obs_names)
    assert np.corrcoef(found.a, activity[:, 0])[0, 1] > 0.95
    # The earlier fit is known again though the data are now held.
    held = famc(*command).stderr
    assert "streamed from disk" not in held
    assert "Took 1 of 1" in held
