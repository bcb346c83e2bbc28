"""Files as people and other programs really save them give the clean file's result, or a refusal that says why."""

import fcntl
import gzip
import resource
import unicodedata

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from dump import EDGES, GROUPS, assert_same, bind, read, refusal, refused
from scipy import io, sparse

pytestmark = pytest.mark.filterwarnings("ignore")

VIEWS = """axis sample
param m
each view {
  axis feature
  data y[sample, feature]
  observe y ~ Normal(m, 1)
}
"""
GROUPED = VIEWS.replace("axis sample", "axis sample, batch\ndata group[sample] : batch").replace(
    "param m", "latent level[batch] ~ Normal(0, 1)\nlet m = level[batch = group]"
)
SAMPLES = [f"P-{i}" for i in range(9)]


def names(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


def table(rows=SAMPLES, columns=20, seed=0):
    columns = names("g", columns) if isinstance(columns, int) else columns
    counts = np.random.default_rng(seed).poisson(20, (len(rows), len(columns)))
    return pd.DataFrame(counts, rows, columns)


def saved(folder, **frames):
    """The bindings of the frames, as pandas writes them."""
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv")
    return [f"{name}={name}.csv" for name in frames]


def same(bound, frame):
    assert_same(bound, frame, frame.index, frame.columns)


def edge_list(genes, tfs=4):
    edges = pd.DataFrame({"tf": np.resize(names("Tf", tfs), len(genes)), "gene": genes})
    return edges.assign(mor=np.resize([1.0, 1, -1], len(genes)))


def network(folder, expression, edges):
    edges.to_csv(folder / "edges.tsv", sep="\t", index=False)
    return bind(folder, "grn", *saved(folder, expression=expression), "network=edges.tsv")["network"]


def as_matrix(edges, genes):
    matrix = edges.pivot(index="gene", columns="tf", values="mor")
    return matrix.reindex(index=genes, columns=edges["tf"].unique()).fillna(0)


@pytest.mark.parametrize(
    ("corner", "shared"), [("gene", 20), ("Hugo_Symbol", 34), ("gene", 40), (None, 20), (None, 11)]
)
def test_views_of_genes_by_samples_that_share_gene_names(tmp_path, corner, shared):
    rna, protein = table(columns=40), table(columns=shared, seed=1)
    views = bind(
        tmp_path, VIEWS, *saved(tmp_path, a=rna.T.rename_axis(corner), b=protein.T.rename_axis(corner))
    )
    same(views["a.y"], rna)
    same(views["b.y"], protein)


def test_the_corner_cell_turns_a_single_table_but_labels_and_options_overrule_it(tmp_path):
    rna = table()
    same(bind(tmp_path, VIEWS, *saved(tmp_path, a=rna.T.rename_axis("gene_id")))["a.y"], rna)
    same(bind(tmp_path, VIEWS, "a=a.csv", "--transpose", "a")["a.y"], rna)
    same(bind(tmp_path, VIEWS, "a=a.csv", "--transpose", "a=no")["a.y"], rna.T)
    # In these the corner names the header, as in Xena's files.
    views = saved(tmp_path, a=rna.T.rename_axis("sample"), b=table(columns=["p"]).T.rename_axis("sample"))
    same(bind(tmp_path, VIEWS, *views)["a.y"], rna)


def test_views_that_could_be_either_way_round_are_refused(tmp_path):
    long, short = table(names("r", 40), 5), table(names("r", 30), 5)
    views = saved(tmp_path, a=long, b=short)
    assert "--transpose a=no" in refused(tmp_path, VIEWS, *views)
    same(bind(tmp_path, VIEWS, *views, "--transpose", "a=no")["a.y"], long)
    same(bind(tmp_path, VIEWS, *saved(tmp_path, a=long.rename_axis("sample"), b=short[:12]))["a.y"], long)


def test_mouse_symbols_match_a_human_network_and_gene_sets(tmp_path):
    genes = ["C3", "F5", *names("Abc", 48)]
    edges = edge_list(genes[::-1])
    bound = network(tmp_path, table(columns=genes), edges.assign(gene=edges["gene"].str.upper()))
    same(bound, as_matrix(edges, genes))
    assert "48 labels matched in another spelling, as 'ABC47' for 'Abc47'" in bound.summary

    (tmp_path / "sets.gmt").write_text("one\t\tABC1\tC3\ntwo\t\tABC2\tOTHER\n")
    sets = bind(tmp_path, "muvi", "rna=expression.csv", "rna.sets=sets.gmt")["rna.sets"].frame()
    assert [list(row.index[row == 1]) for _, row in sets.iterrows()] == [["C3", "Abc1"], ["Abc2"]]


def test_inputs_that_share_almost_nothing_are_refused(tmp_path):
    expression = saved(tmp_path, expression=table(columns=60))
    edge_list(["g1", "g2", *names("other", 48)]).to_csv(tmp_path / "edges.csv", index=False)
    message = refused(tmp_path, "grn", *expression, "network=edges.csv")
    assert "only 2 labels of 'gene' are common to expression and network" in message
    views = saved(
        tmp_path, a=table(["ctl", *names("a", 30)], ["f"]), b=table(["ctl", *names("b", 30)], ["g"])
    )
    assert "only 1 label of 'sample' is common" in refused(tmp_path, VIEWS, *views)
    views = saved(tmp_path, a=table(), b=table(["P-0", *names("b", 8)], ["p"]))
    assert "only 1 label of 'sample' is common" in refused(tmp_path, VIEWS, *views)
    edge_list([*names("g", 4), *names("other", 46)]).to_csv(tmp_path / "edges.csv", index=False)
    assert "only 4 labels" in refused(tmp_path, "grn", *expression, "network=edges.csv")
    # A panel of a few genes shares little with a whole network, but much for its size.
    edges = edge_list(names("g", 400))
    same(network(tmp_path, table(columns=6), edges), as_matrix(edges, names("g", 6)))


@pytest.mark.parametrize(
    ("clean", "respelt"),
    [
        ("P-{}", "P.{}"),
        ("{}B", "X{}B"),
        ("P{}", "P {}"),
        ("0.{} uM", "0.{}uM"),
        ("07{}", "7{}"),
        ("Zoë {}", "zoe\u0308\u00a0{}\u00a0"),
        ("ENSG0000000001{}", "ENSG0000000001{}.4"),
        ("{}_ACGTACGTAC", "{}_ACGTACGTAC-1"),
    ],
)
@pytest.mark.parametrize("turned", [False, True])
def test_respelt_samples_are_the_same_samples(tmp_path, clean, respelt, turned):
    rna = table([*map(clean.format, range(8)), "ctl"])
    protein = table([*map(respelt.format, range(8)), "ctl"], names("p", 5))
    frames = {"a": rna, "b": protein[::-1]}
    views = bind(tmp_path, VIEWS, *saved(tmp_path, **{k: v.T if turned else v for k, v in frames.items()}))
    same(views["b.y"], protein.set_axis(rna.index))
    assert "8 labels matched in another spelling" in views["b.y"].summary


def test_samples_whose_respelling_is_ambiguous_are_refused(tmp_path):
    views = saved(tmp_path, a=table(["s", "P-1", "P_1"]), b=table(["s", "P.1"], ["p"]))
    assert "not one to one: 'P.1'" in refused(tmp_path, VIEWS, *views)


SLIPS = [
    str.upper,
    str.lower,
    " {} ".format,
    "{}\u00a0".format,
    lambda s: unicodedata.normalize("NFD", s),
]


@pytest.mark.parametrize("slip", SLIPS)
def test_variants_make_no_new_group_or_tf(tmp_path, slip):
    groups = ["Contrôle", "Day 1", "Day 2"] * 3
    typed = [slip(group) if i in (0, 4) else group for i, group in enumerate(groups)]
    pd.DataFrame({"arm": typed}, SAMPLES).to_csv(tmp_path / "sheet.csv", quoting=1)
    anndata.AnnData(obs=pd.DataFrame({"arm": typed}, SAMPLES)).write_h5ad(tmp_path / "sheet.h5ad")
    for source in ("sheet.csv:arm", "sheet.h5ad:obs/arm"):
        assert read(tmp_path, source, GROUPS).groups() == groups

    edges = edge_list(names("g", 20)).replace({"Tf1": "Nkx2-é"})
    typed = edges.copy()
    typed.loc[[0, 5], ["tf", "gene"]] = typed.loc[[0, 5], ["tf", "gene"]].map(slip)
    same(network(tmp_path, table(), pd.concat([typed, edges[:1]])), as_matrix(edges, names("g", 20)))


def test_a_minus_is_no_gap(tmp_path):
    views = saved(tmp_path, a=table(["D0", "D1"]), b=table(["D0", "D-1"], ["p"]))
    assert bind(tmp_path, VIEWS, *views)["b.y"].labels[0] == ["D0", "D1", "D-1"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("WT,wt,PP,pp,KO", "WT,WT,PP,pp,KO"),
        ("Myc,MYC,Tt,TT", "Myc,Myc,Tt,TT"),
        ("I,i,II,ii", "I,I,II,II"),
        ("0.5uM,0.5 uM,1µM,1 µM", "0.5uM,0.5uM,1µM,1µM"),
        ("1.5,1-5,X1,1,D-1,D1,T cell,T-cell", "1.5,1-5,X1,1,D-1,D1,T cell,T cell"),
    ],
)
def test_each_family_of_spellings_in_a_column_is_judged_alone(tmp_path, typed, meant):
    groups = typed.split(",")
    saved(tmp_path, sheet=pd.DataFrame({"arm": groups}, SAMPLES[: len(groups)]))
    assert read(tmp_path, "sheet.csv:arm", GROUPS).groups() == meant.split(",")


def test_genes_that_differ_in_case_alone_stay_apart(tmp_path):
    genes = ["Dl", "dl", "eve"]
    edges = pd.DataFrame({"tf": ["dl", "Dl", "dl"], "gene": genes, "mor": [1.0, -1, 1]})
    same(network(tmp_path, table(columns=genes), edges), as_matrix(edges, genes))
    values = table(columns=genes)
    values.rename_axis("sample").reset_index().melt("sample", var_name="feature").to_csv(
        tmp_path / "long.csv"
    )
    same(bind(tmp_path, VIEWS, "a=long.csv")["a.y"], values)


@pytest.mark.parametrize(
    ("corner", "annotations"),
    [
        ("Hugo_Symbol", {"Entrez_Gene_Id": range(7000, 7020)}),
        ("Geneid", {"Chr": "chr1", "Start": [1] * 19 + ["1;9"], "End": 99, "Strand": "+", "Length": 500}),
        ("gene_id", {"gene_name": names("n", 20)}),
        (None, {"Length": range(500, 520)}),
        (None, {"chr": 1, "start": 5, "end": 9}),
        ("gene", {"Length_bp": 900, "exon_length": 800, "GeneLen": 700, "TSS": 5, "Mol. weight [kDa]": 3.5}),
        ("gene", {"chromStart": 5, "chromEnd": 9}),
        ("gene", {"start": 5, "strand": 1, "end": 9}),
        ("gene", {"Length": 900, "Total": table().sum()}),
    ],
)
def test_annotation_columns_are_set_aside_and_named(tmp_path, corner, annotations):
    rna = table()
    annotated = pd.DataFrame(annotations, rna.columns).join(rna.T).rename_axis(corner)
    bound = bind(tmp_path, VIEWS, *saved(tmp_path, a=annotated, b=table(columns=["p"])))["a.y"]
    same(bound, rna)
    assert "not measurements: " + ", ".join(map(repr, annotations)) in bound.summary


def test_measurements_with_the_names_of_annotations_are_kept(tmp_path):
    traits = table(columns=["length", "width", "start", "end", "protein", "TSS", "total_length"])
    same(bind(tmp_path, VIEWS, *saved(tmp_path, a=traits))["a.y"], traits)
    course = table(["start", "middle", "end", "patient", "Total", "TSS_1", "GC", "LEN", "AA_start", "Tx"])
    same(bind(tmp_path, VIEWS, *saved(tmp_path, a=course.T.rename_axis("gene")))["a.y"], course)


def test_a_repeated_identifier_is_still_a_label(tmp_path):
    rna = table(columns=["1001", "1002", "1001"])
    same(bind(tmp_path, VIEWS, *saved(tmp_path, a=rna.T.rename_axis("Entrez_Gene_Id")))["a.y"], rna)


@pytest.mark.parametrize(
    "counters",
    [
        ["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"],
        ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],
    ],
)
def test_counter_rows_are_set_aside_and_named(tmp_path, counters):
    rna = table(columns=[*counters[:2], *names("g", 20), *counters[2:]])
    anndata.AnnData(rna).write_h5ad(tmp_path / "a.h5ad")
    for arguments in (saved(tmp_path, a=rna.T), ["a=a.h5ad"], ["a=a.h5ad", "--stream"]):
        bound = bind(tmp_path, VIEWS, *arguments)["a.y"]
        same(bound, rna.drop(columns=counters))
        assert all(counter in bound.summary for counter in counters)


@pytest.mark.parametrize(
    ("column", "patients"),
    [("patient", range(101, 110)), ("Sample_ID", range(9, 0, -1)), ("code", SAMPLES)],
)
@pytest.mark.parametrize("first", [0, 1])
def test_rows_are_paired_by_patient_and_not_by_row_number(tmp_path, column, patients, first):
    rna, protein = table(list(patients)), table(list(patients), names("p", 4))
    sheet = pd.DataFrame({"arm": list("aabbbcccc")}, rna.index)

    def numbered(frame):
        return frame.rename_axis(column).reset_index().rename(lambda row: row + first)

    views = saved(tmp_path, a=numbered(rna), b=numbered(protein[::-1]), group=numbered(sheet[::-1]))
    bound = bind(tmp_path, GROUPED, *views[:2], "group=group.csv:arm")
    same(bound["a.y"], rna)
    same(bound["b.y"], protein)
    assert bound["group"].groups() == list(sheet["arm"])


@pytest.mark.parametrize(
    ("column", "patients"), [("patient", range(101, 110)), ("patient", SAMPLES), ("code", SAMPLES)]
)
@pytest.mark.parametrize("place", [1, None])
def test_the_patients_may_stand_anywhere_after_the_row_numbers(tmp_path, column, patients, place):
    rna, protein = table(list(patients)), table(list(patients), names("p", 4))
    sheet = pd.DataFrame({"arm": list("aabbbcccc")}, rna.index)

    def numbered(frame):
        moved = frame.reset_index(drop=True)
        moved.insert(place or frame.shape[1], column, frame.index)
        return moved

    views = saved(tmp_path, a=numbered(rna), b=numbered(protein[::-1]), group=numbered(sheet[::-1]))
    bound = bind(tmp_path, GROUPED, *views[:2], "group=group.csv:arm")
    same(bound["a.y"], rna)
    same(bound["b.y"], protein)
    assert bound["group"].groups() == list(sheet["arm"])


@pytest.mark.parametrize("least", [0, 26])
def test_row_numbers_are_refused_where_a_shared_column_contradicts_them(tmp_path, least):
    rna = table(range(101, 110), 600)
    rna, protein = rna * (rna > least), table(range(101, 109), names("p", 4))

    def views(column):
        frames = {"a": rna, "b": protein[::-1]}
        return saved(tmp_path, **{k: v.rename_axis(column).reset_index() for k, v in frames.items()})

    assert "columns 'eid' hold the same values in another order" in refused(tmp_path, VIEWS, *views("eid"))
    same(bind(tmp_path, VIEWS, *views("id"))["b.y"], protein.reindex(rna.index))


def test_a_sample_sheet_whose_samples_are_not_its_first_column(tmp_path):
    sheet = pd.DataFrame({"patient": [1, 1, 2] * 3, "Sample_ID": SAMPLES, "arm": list("aabbbcccc")})
    sheet[::-1].to_csv(tmp_path / "sheet.csv", index=False)
    bound = bind(tmp_path, GROUPED, *saved(tmp_path, a=table()), "group=sheet.csv:arm")
    assert bound["group"].groups() == list(sheet["arm"])


def test_row_numbers_serve_where_another_input_has_only_those(tmp_path):
    rna = table(range(9))
    sheet = pd.DataFrame({"barcode": SAMPLES, "arm": list("aabbbcccc")})
    saved(tmp_path, a=rna, group=sheet[::-1])
    assert bind(tmp_path, GROUPED, "a=a.csv", "group=group.csv:arm")["group"].groups() == list(sheet["arm"])


@pytest.mark.parametrize(
    "source", ["view=long.tsv", "all=long.tsv", "view=long.tsv:sample=1,feature=2,value"]
)
def test_a_long_table_makes_a_view_of_each_and_binds_its_groups(tmp_path, source):
    views = {"rna": table(), "protein": table(SAMPLES[:7], 5, seed=1)}
    groups = dict(zip(SAMPLES, "aaabbbbcc", strict=True))
    long = pd.concat(
        frame.rename_axis("sample").reset_index().melt("sample", var_name="feature").assign(view=name)
        for name, frame in views.items()
    )
    long.assign(group=long["sample"].map(groups)).to_csv(tmp_path / "long.tsv", sep="\t", index=False)
    bound = bind(tmp_path, GROUPED, source)
    assert list(bound) == ["group", "rna.y", "protein.y"]
    for name, frame in views.items():
        same(bound[f"{name}.y"], frame.reindex(SAMPLES))
    assert bound["group"].groups() == list(groups.values())

    assert "holds the views 'rna', 'protein'" in refused(tmp_path, "zifa", "expression=long.tsv")
    same(bind(tmp_path, "zifa", "expression=long.tsv:view=protein")["expression"], views["protein"])


@pytest.mark.parametrize("header", ["sample,feature", "Tumor_Sample_Barcode,Hugo_Symbol"])
def test_pairs_that_a_list_of_mutations_lacks_are_zero(tmp_path, header):
    (tmp_path / "m.csv").write_text(f"{header}\nP-3,TP53\nP-1,KRAS\nP-3,KRAS\nP-3,TP53\n")
    expected = pd.DataFrame(0, SAMPLES, ["TP53", "KRAS"])
    expected.loc["P-3"] = expected.loc["P-1", "KRAS"] = 1
    same(bind(tmp_path, VIEWS, *saved(tmp_path, a=table()), "m=m.csv")["m.y"], expected)
    counts = "axis sample, feature\ndata y[sample, feature]\nparam m : positive\nobserve y ~ Poisson(m)\n"
    assert "line 2 and line 5 both give" in refusal(tmp_path, "m.csv", counts)


@pytest.mark.parametrize(
    ("more", "values"), [("value", "1"), ("change", "p.R1H"), ("Start_Position,Variant", "7577000,Missense")]
)
def test_a_list_of_mutations_with_more_columns(tmp_path, more, values):
    (tmp_path / "m.csv").write_text(f"sample,gene,{more}\nP-3,TP53,{values}\nP-1,KRAS,{values}\n")
    expected = pd.DataFrame(0, SAMPLES, ["TP53", "KRAS"])
    expected.loc["P-3", "TP53"] = expected.loc["P-1", "KRAS"] = 1
    views = [*saved(tmp_path, a=table()), "m=m.csv"]
    if more != "value":
        views[1] += refused(tmp_path, VIEWS, *views).split("just a 1, write PATH")[1].strip()
    same(bind(tmp_path, VIEWS, *views)["m.y"], expected)


@pytest.mark.parametrize("spare", ["pvalue", "PMID"])
def test_a_spare_column_of_an_edge_list_is_its_values_only_if_asked(tmp_path, spare):
    (tmp_path / "e.csv").write_text(f"tf,target,{spare}\nA,g1,0\nB,g2,7\n")
    _, valued, bare = (part.split()[0] for part in refusal(tmp_path, "e.csv", EDGES).split("write PATH"))
    assert_same(read(tmp_path, "e.csv" + valued, EDGES), [[0, 0], [0, 7]], ["g1", "g2"], "AB")
    assert_same(read(tmp_path, "e.csv" + bare, EDGES), np.eye(2), ["g1", "g2"], "AB")


@pytest.mark.parametrize("header", ["tf,gene,mor", "TF,Gene,sign", "source,target,weight"])
def test_edges_without_a_sign_or_listed_twice(tmp_path, header):
    (tmp_path / "e.csv").write_text(f"{header}\nA,g1,-1\nA,g2,NA\nB,g3,\nA,g1,-1\nB,g1,0.5\n")
    bound = read(tmp_path, "e.csv", EDGES)
    assert_same(bound, [[-1, 0.5], [1, 0], [0, 1]], ["g1", "g2", "g3"], "AB")
    assert "2 edges of unknown sign" in bound.summary
    (tmp_path / "e.csv").write_text(f"{header}\nA,g1,-1\nA,g1,1\n")
    assert "line 2 and line 3 both give" in refusal(tmp_path, "e.csv", EDGES)


def test_a_matrix_with_a_gene_called_tf_is_no_edge_list(tmp_path):
    matrix = table(names("g", 3), ["TF", "MYC"]).rename_axis("gene")
    same(bind(tmp_path, EDGES, *saved(tmp_path, y=matrix))["y"], matrix)


@pytest.mark.parametrize("remarks", [1, 3000])
def test_geo_series_matrix(tmp_path, remarks):
    values = table(names("GSM", 4), names("probe_", 6)) / 8
    preamble = (
        '!Series_title\t"A 5" study"\n\n' + ("!Sample_protocol" + f'\t"{"x" * 400}"' * 4 + "\n") * remarks
    )
    body = values.T.rename_axis("ID_REF").to_csv(sep="\t", quoting=2)
    text = preamble + "!series_matrix_table_begin\n{}!series_matrix_table_end\n"
    (tmp_path / "m.txt.gz").write_bytes(gzip.compress(text.format(body).encode()))
    same(bind(tmp_path, VIEWS, "a=m.txt.gz")["a.y"], values)
    (tmp_path / "m.txt").write_text(text.format(body.replace('probe_1"\t', 'probe_1"\tx')))
    assert f"line {remarks + 6}, column 2" in refusal(tmp_path, "m.txt")
    (tmp_path / "m.txt").write_text(text.format(body.splitlines(True)[0]))
    assert "supplementary file" in refusal(tmp_path, "m.txt")


@pytest.mark.parametrize(
    ("model", "name", "hint"),
    [
        (VIEWS, "covariates", ""),
        (VIEWS, "Covariats", ""),
        (VIEWS, "group", ""),
        (VIEWS, "network", ""),
        (GROUPED, "gruop", "did you mean 'group'"),
        ("muvi", "sets", "--data NAME.sets=PATH"),
    ],
)
def test_a_name_meant_for_other_data_makes_no_view(tmp_path, model, name, hint):
    views = saved(tmp_path, mets=table(), **{name: table(columns=["age"])})
    message = refused(tmp_path, model, *views)
    assert f"--data {name}: the model has no data of that name" in message
    assert hint in message
    assert list(bind(tmp_path, VIEWS, views[0], f"view.{views[1]}")) == ["mets.y", f"{name}.y"]


@pytest.mark.parametrize(
    ("model", "name", "needed"),
    [("grn", "expression", "network"), ("pmf_grn", "expression", "network"), ("muvi", "rna", "rna.sets")],
)
def test_a_model_of_known_factors_needs_them(tmp_path, model, name, needed):
    assert f"add --data {needed}=PATH" in refused(tmp_path, model, *saved(tmp_path, **{name: table()}))


def test_cell_ranger_atac_folder(tmp_path):
    counts = np.array([[1, 0], [0, 2], [3, 4]])
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_matrix(counts))
    (tmp_path / "barcodes.tsv").write_text("AAC-1\nAAG-1\n")
    (tmp_path / "peaks.bed").write_text("# id=run\nchr1\t10\t90\nchr1\t200\t350\nchrX\t5\t70\n")
    assert_same(
        read(tmp_path, tmp_path), counts.T, ["AAC-1", "AAG-1"], ["chr1:10-90", "chr1:200-350", "chrX:5-70"]
    )


def test_loom_with_repeated_symbols_escapes_and_an_embedding(tmp_path):
    counts, embedding = np.arange(6).reshape(3, 2), np.array([[0.5, 1, 2], [3, 4, 5]])
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file["matrix"], file["col_attrs/X_umap"] = counts, embedding
        file["row_attrs/Gene"] = np.array([b"A", b"IFN-&#947;", b"A"])
        file["col_attrs/CellID"] = np.array([b"x&#", b"y&#0;"])
        file["col_attrs/Type"] = np.array([b"&#947;&#x3b4; T", b"B & T"])
    cells = ["x&#", "y&#0;"]
    assert_same(read(tmp_path, "a.loom"), counts.T, cells, ["A", "IFN-γ", "A-1"])
    assert_same(read(tmp_path, "a.loom:col_attrs/X_umap"), embedding, cells, None)
    assert read(tmp_path, "a.loom:col_attrs/Type", GROUPS).groups() == ["γδ T", "B & T"]


def test_an_h5mu_of_groups_is_not_taken_for_views(tmp_path):
    groups = {name: anndata.AnnData(table(names(name, 5)).astype(float)) for name in "ab"}
    mudata.MuData(groups, axis=1).write(tmp_path / "a.h5mu")
    assert "axis=1, so 'a', 'b' are groups of samples" in refused(tmp_path, VIEWS, "view=a.h5mu")
    assert "no label of 'sample' is common" in refused(tmp_path, VIEWS, "a=a.h5mu:a", "b=a.h5mu:b")


def test_parquet_is_named_with_a_remedy(tmp_path):
    (tmp_path / "tissue_positions.parquet").write_bytes(b"PAR1\x15\x04\x15\x00" + bytes(64) + b"PAR1")
    message = refusal(tmp_path, "tissue_positions.parquet:5,6")
    assert "this is a parquet file" in message
    assert "read_parquet" in message


def test_an_h5ad_that_another_program_has_locked(tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    anndata.AnnData(table()).write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+"), open(tmp_path / "a.h5ad") as other:
        with pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
        same(read(tmp_path, "a.h5ad"), table())


@pytest.mark.parametrize("kind", ["dense", "sparse", "long"])
def test_a_table_beyond_the_memory_is_refused_by_name(famc, kind):
    """Each takes 120 MB or more, of which no single list takes over 80 MB."""
    header, row = "," + ",".join(names("g", 1000)), "s" + ",1" * 1000
    if kind == "sparse":
        row = "s" + ",1,0,0,0,0,0" * 166 + ",0" * 4
    if kind == "long":
        header, row = "sample,feature,value", "\n".join(["s,g,1"] * 100)
    with open(famc.folder / "big.csv.gz", "wb") as file:
        file.write(gzip.compress(f"{header}\n".encode()))
        file.write(gzip.compress(f"{row}\n".encode() * 1000) * {"dense": 50, "sparse": 100, "long": 60}[kind])
    command = ["fit", "mofa", "--data", "a=big.csv.gz", "--threads", 1, "--out", "fit"]
    message = famc(*command, "--memory", "140M", status=2).stderr
    assert "big.csv.gz: this would take about" in message
    assert "--memory leaves" in message

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))

    message = famc(*command, status=2, preexec_fn=limit).stderr
    assert "big.csv.gz" in message
    assert "ulimit -v" in message
    assert not list(famc.folder.glob("fit/*.h5*"))


def test_a_feature_without_values_is_named_and_predicted_as_missing(famc):
    values = table(columns=6).astype(float)
    values.assign(g3=np.nan).to_csv(famc.folder / "a.csv")
    done = famc("fit", "mofa", "--data", "a=a.csv", "--set", "factor=1", "--steps", 100, "--out", "fit")
    assert "with no value at all: 'g3'" in done.stderr
    for statistic in ("mean", "sd"):
        predicted = famc.table("predict", "fit", "a", "--stat", statistic)
        assert predicted.isna().sum().tolist() == [0, 0, 0, len(values), 0, 0]
    # The fit knows nothing of it, so its values in new samples must not move them.
    values.to_csv(famc.folder / "new.csv")
    placed, without = (famc.table("predict", "fit", "a", "--data", f"a={name}.csv") for name in ("new", "a"))
    pd.testing.assert_frame_equal(placed, without)
    assert placed.isna().sum().tolist() == [0, 0, 0, len(values), 0, 0]
