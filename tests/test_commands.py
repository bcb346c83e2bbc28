"""The commands, end to end, on small generated data."""

import csv
import io
import json
import os
import pty
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

MEANS = """
axis sample, feature
data y[sample, feature]
option spread = 2.0
latent level[feature] ~ Normal(0, spread)
let total = sum(feature, level)
let grid[feature, sample] = level
observe y ~ Normal(level, 0.5)
"""


@pytest.fixture
def y(tmp_path):
    """Writes y.csv and means.fam."""
    rng = np.random.default_rng(0)
    values = rng.normal([1, -2, 3], 0.5, (12, 3)).round(3)
    values[2, 1] = np.nan
    table = pd.DataFrame(values, [f"s{i}" for i in range(12)], ["b", "a", "c"])
    table.to_csv(tmp_path / "y.csv")
    (tmp_path / "means.fam").write_text(MEANS)
    return table


def fit_means(famc, *options, out="fit", status=0):
    return famc("fit", "means.fam", "--data", "y=y.csv", "--out", out, *options, status=status)


def summary(famc, out="fit"):
    return json.loads((famc.folder / out / "summary.json").read_text())


def test_a_conjugate_model_gives_its_closed_form(famc, y):
    assert fit_means(famc).stdout == ""
    precision = 1 / 4 + y.count() / 0.25
    mean = y.sum() / 0.25 / precision
    columns = [y[name].dropna() for name in y]
    evidence = sum(stats.multivariate_normal(cov=4 + 0.25 * np.eye(len(c))).logpdf(c) for c in columns)

    level = famc.table("export", "fit", "level")
    assert (level.index.name, list(level.index), list(level)) == ("feature", ["b", "a", "c"], ["level"])
    np.testing.assert_allclose(level["level"], mean, atol=5e-3)
    np.testing.assert_allclose(
        famc.table("export", "fit", "level", "--stat", "sd")["level"], precision**-0.5, rtol=0.02
    )
    assert float(famc("export", "fit", "total").stdout) == pytest.approx(mean.sum(), abs=0.01)
    assert summary(famc)["elbo"] == pytest.approx(evidence, abs=0.01)
    assert summary(famc)["status"] == "converged"
    assert summary(famc)["device"] == "cpu"
    assert {"read", "compile", "start", "optimise", "write"} <= summary(famc)["seconds"].keys()

    predicted = famc.table("predict", "fit", "y")
    assert list(predicted.index) == list(y.index)
    np.testing.assert_allclose(predicted, np.tile(level["level"], (12, 1)), rtol=1e-6)
    np.testing.assert_allclose(famc.table("export", "fit", "grid"), predicted.T, rtol=1e-6)


def test_a_users_own_distribution_and_prior_need_no_cpp(famc, tmp_path):
    (tmp_path / "own.fam").write_text("""
distribution Gumbel(loc, scale: positive) on real {
  log_density(x) = -(x - loc) / scale - exp(-(x - loc) / scale) - log(scale)
  mean = loc + 0.5772157 * scale
}
def Pooled() {
  latent centre ~ Normal(0, 10)
  latent spread ~ HalfNormal(2)
  return Normal(centre, spread)
}
axis sample, feature
data y[sample, feature]
latent level[feature] ~ Pooled()
latent noise ~ LogNormal(0, 1)
observe y ~ Gumbel(level, noise)
""")
    rng = np.random.default_rng(1)
    level = rng.normal(5, 1, 20)
    values = rng.gumbel(level, 0.7, (200, 20))
    pd.DataFrame(values).add_prefix("f").add_prefix("s", axis=0).to_csv(tmp_path / "y.csv")
    famc("fit", "own.fam", "--data", "y=y.csv", "--out", "fit")
    np.testing.assert_allclose(famc.table("export", "fit", "level")["level"], level, atol=0.2)
    assert float(famc("export", "fit", "noise").stdout) == pytest.approx(0.7, abs=0.04)
    assert float(famc("export", "fit", "level.centre").stdout) == pytest.approx(level.mean(), abs=0.1)
    np.testing.assert_allclose(famc.table("predict", "fit", "y").iloc[0], values.mean(0), atol=0.15)


def test_three_axes_print_as_a_long_table(famc, y, tmp_path):
    (tmp_path / "means.fam").write_text(
        MEANS + "axis other = feature\nlet pairs[sample, feature, other] = y * y[feature = other]\n"
    )
    fit_means(famc, "--steps", 5)
    long = pd.read_csv(io.StringIO(famc("export", "fit", "pairs").stdout), sep="\t", index_col=[0, 1, 2])
    assert (list(long.index.names), list(long), len(long)) == (
        ["sample", "feature", "other"],
        ["pairs"],
        12 * 9,
    )
    for (sample, feature, other), value in long["pairs"].drop("s2").items():
        assert value == pytest.approx(y.loc[sample, feature] * y.loc[sample, other], rel=1e-6)


def test_a_large_table_reads_back_to_the_same_floats(famc, y, tmp_path):
    rng = np.random.default_rng(2)
    values = (rng.normal(size=(700, 301)) * 10.0 ** rng.integers(-12, 12, (700, 301))).astype("float32")
    pd.DataFrame(values).add_prefix("f").add_prefix("s", axis=0).to_csv(tmp_path / "y.csv")
    (tmp_path / "means.fam").write_text(
        "axis sample, feature\ndata y[sample, feature]\nlet copy[sample, feature] = y\nlet sign = y > 0\n"
        "latent odds ~ Normal(0, 1)\nobserve sign ~ BernoulliLogit(odds)\n"
    )
    fit_means(famc, "--steps", 1)
    one, three = (famc("export", "fit", "copy", "--threads", threads).stdout for threads in (1, 3))
    assert one == three
    copy = pd.read_csv(io.StringIO(one), sep="\t", index_col=0, float_precision="round_trip")
    np.testing.assert_array_equal(copy.to_numpy("float32"), values)


def fields(text):
    return list(csv.reader(io.StringIO(text), delimiter="\t"))


def test_labels_are_kept_whole(famc, y, tmp_path):
    y.index = [
        "x" * 200,
        "naïve β 細胞",
        'a "b"',
        "5' UTR",
        "a/b",
        "a\tb",
        "two\nlines",
        "#1",
        "007",
        "-1",
        "+/-",
        "a,b",
    ]
    y.columns = ["50%", "c d", '"']
    y.to_csv(tmp_path / "y.csv")
    fit_means(famc, "--steps", 5)
    rows = fields(famc("predict", "fit", "y").stdout)
    assert rows[0] == ["sample", *y.columns]
    assert [row[0] for row in rows[1:]] == list(y.index)


def test_a_label_that_is_a_formula_stays_text(famc, y, tmp_path):
    y.columns = ["=1+1", "-SUM(A1)", "plain"]
    y.to_csv(tmp_path / "y.csv")
    fit_means(famc, "--steps", 5)
    done = famc("predict", "fit", "y")
    assert fields(done.stdout)[0][1:] == ["'=1+1", "'-SUM(A1)", "plain"]
    assert "--exact-labels" in done.stderr
    assert fields(famc("predict", "fit", "y", "--exact-labels").stdout)[0][1:] == list(y.columns)


def test_a_config_file_equals_the_command_line_which_overrides_it(famc, y, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/run.toml").write_text(
        'model = "../means.fam"\nout = "configured"\nsteps = 30\nkl_weight = 0.5\nseed = 4\n'
        '[data]\ny = "../y.csv"\n[set]\nspread = 0.1\n'
    )
    famc("fit", "--config", "runs/run.toml")
    fit_means(famc, "--steps", 30, "--kl-weight", 0.5, "--seed", 4, "--set", "spread=0.1")
    assert famc("export", "runs/configured", "level").stdout == famc("export", "fit", "level").stdout

    famc("fit", "--config", "runs/run.toml", "--out", "other", "--steps", 7, "--set", "spread=3")
    assert (summary(famc, "other")["steps"], summary(famc, "other")["options"]["spread"]) == (7, "3")
    assert "A fit needs about" in famc("check", "--config", "runs/run.toml").stdout


def test_a_config_file_keeps_the_order_of_views_and_takes_dotted_names(famc, y, tmp_path):
    (tmp_path / "run.toml").write_text(
        'model = "cellij"\n[data]\nzebra = "y.csv"\nant = "y.csv"\n[set]\nfactor = 2\nant.weights = "Normal(0, 3)"\n'
    )
    text = famc("check", "--config", "run.toml").stdout
    assert text.index("zebra.y") < text.index("ant.y")
    assert "ant.weights = Normal(0, 3)" in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nstep = 5", "run.toml:2: error: there is no setting 'step'"),
        ("steps = -5", "run.toml:1: error: --steps: expected a whole number"),
        ("steps = ", "run.toml:1:"),
        ('data = "y.csv"', "write a [data] table"),
    ],
)
def test_a_fault_in_a_config_file_is_named_by_line(famc, tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    assert message in famc("fit", "cellij", "--config", "run.toml", status=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps", "0"], "--steps: expected a whole number"),
        (["--steps", "5", "--starts", "3"], "takes neither"),
        (["--rate", "nan"], "--rate: expected a number"),
        (["--beta1", "1"], "--beta1: expected"),
        (["--threads", "0"], "--threads: expected"),
        (["--seed", "-1"], "--seed: expected"),
        (["--set", "spread"], "--set takes NAME=VALUE"),
        (["--set", "spred=1"], "spread"),
        (["--resume", "--overwrite"], "not both"),
        (["--batches"], "--batches"),
    ],
)
def test_a_wrong_option_is_refused_and_leaves_no_folder(famc, y, options, message):
    assert message in fit_means(famc, *options, status=2).stderr
    assert not (famc.folder / "fit").exists()


def test_a_wrong_name_lists_the_right_ones(famc, y):
    fit_means(famc, "--steps", 5)
    assert "no 'levle' to export; it has:\n  level\n" in famc("export", "fit", "levle", status=2).stderr
    assert "it has:\n  y\n" in famc("predict", "fit", "level", status=2).stderr
    assert "there is no fit at elsewhere" in famc("export", "elsewhere", "level", status=2).stderr


def test_a_table_that_cannot_be_written_is_a_failure(famc, y):
    fit_means(famc, "--steps", 5)
    with open("/dev/full", "w") as full:
        process = famc.start("export", "fit", "level", stdout=full, stderr=subprocess.PIPE, text=True)
    assert "No space left" in process.communicate()[1]
    assert process.returncode == 1


def test_check_and_explain_fit_nothing(famc, y):
    assert "option  spread = 2" in famc("check", "means.fam").stdout
    assert "mutations.w[" in famc("check", "cellij", "--set", "mutations.likelihood=Binary").stdout
    assert "s0" in famc("check", "means.fam", "--data", "y=y.csv").stdout
    assert "A step costs about" in famc("explain", "means.fam", "--data", "y=y.csv").stdout
    assert "define " in famc("explain", "means.fam", "--data", "y=y.csv", "--emit", "llvm").stdout
    assert sorted(path.name for path in famc.folder.iterdir()) == ["means.fam", "y.csv"]


def test_each_listed_model_prints_as_a_valid_file(famc, tmp_path):
    names = [line.split()[0] for line in famc("models").stdout.split("\n\n")[0].splitlines()]
    assert {"cellij", "mofa", "pmf_grn"} <= set(names)
    for name in names:
        (tmp_path / "copy.fam").write_text(famc("models", name).stdout)
        assert "is a valid model" in famc("check", "copy.fam").stdout
    assert "cellij" in famc("models", "celij", status=2).stderr


@pytest.mark.parametrize("command", ["check", "fit", "export", "predict", "explain", "models"])
def test_help_has_an_example(famc, command):
    assert command in famc("--help").stdout
    assert f"EXAMPLE:\n  famc {command} " in famc(command, "--help").stdout


def test_version(famc):
    assert famc("--version").stdout.startswith("famc 0.")


def on_terminal(famc, *arguments, until=None, **variables):
    """What standard error shows on a terminal. The process is stopped once it has shown `until`."""
    ours, theirs = pty.openpty()
    process = famc.start(*arguments, stderr=theirs, env={"TERM": "xterm"} | variables)
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
            if until and until in shown:
                process.terminate()
    except OSError:  # how a terminal reports its end
        pass
    os.close(ours)
    process.wait()
    return shown


def test_colour_is_for_terminals_that_want_it(famc):
    assert b"\033[" in on_terminal(famc, "check", "absent.fam")
    assert b"\033[" not in on_terminal(famc, "check", "absent.fam", NO_COLOR="1")
    assert famc("check", "absent.fam", status=2).stderr.startswith("error: ")


def test_the_progress_line_is_for_terminals(famc, y):
    long_fit = ["fit", "means.fam", "--data", "y=y.csv", "--out", "long", "--steps", 10**9, "--threads", 1]
    assert b"  ELBO " in on_terminal(famc, *long_fit, until=b"\rstep ")
    assert "  ELBO " not in fit_means(famc).stderr
