"""diff, --try, --as-of, labels and calibration."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rejudge.ingest import projection
from rejudge.metrics.calibration import kappa
from tests.conftest import rejudge, report, score, sql, store_files, write
from tests.traces import runs, stream


def longer_than(length, name="j"):
    query = f"SELECT run_id, length(final_text) > {length} AS value, 'over {length}?' AS reason FROM runs"
    return {"name": name, "sql": query}


def flipped(*options):
    rows = report("diff", "eval.yaml", *options)
    return [(row["judge"], row["case_id"], row["old_status"], row["new_status"], row["changed"]) for row in rows]


@pytest.fixture
def three_runs():
    runs("out", a="x", b="xx", c="xxx")


def test_diff_lists_exactly_the_flips_of_the_last_change(three_runs):
    score(longer_than(0), longer_than(0, "k"))
    assert flipped() == []
    assert "3 verdicts computed, 3 reused" in score(longer_than(1), longer_than(0, "k")).err
    assert flipped() == [("j", "a", "pass", "fail", "judge")]
    assert "was over 0?\n    now over 1?" in rejudge("diff", "eval.yaml", status=0).out
    score(longer_than(1), longer_than(2, "k"))
    score(longer_than(1), longer_than(2, "k"), longer_than(9, "new"), thresholds={"j": {"min_mean": 0}})
    assert [flip[:2] for flip in flipped()] == [("k", "a"), ("k", "b")]
    assert [flip[:2] for flip in flipped("--judge", "j")] == [("j", "a")]
    score(longer_than(0), longer_than(2, "k"))
    assert flipped() == [("j", "a", "fail", "pass", "judge")]


def test_diff_says_whether_the_case_or_the_reader_changed(monkeypatch):
    write("cases/a/annotations.yaml", "expected_files: [a.md]")
    write("out/a.jsonl", stream("s", reads=["a.md"]))
    with monkeypatch.context() as faulty:
        faulty.setattr("rejudge.ingest.rows.file_accesses", lambda *given: ())
        score({"name": "j", "builtin": "consulted_docs"}, dataset={"path": "cases"})
    monkeypatch.setattr(projection, "SHARED_REVISION", projection.SHARED_REVISION + 1)
    rejudge("judge", "eval.yaml")
    assert flipped() == [("j", "a", "fail", "pass", "reader")]
    write("cases/a/annotations.yaml", "expected_files: [b.md]")
    rejudge("judge", "eval.yaml")
    assert flipped() == [("j", "a", "pass", "fail", "case")]


def test_diff_shows_what_flipped_under_force(three_runs):
    for flag in ("x", "xx"):
        write("flag", flag)
        score({"name": "j", "check": "return outputs['final_text'] == open('flag').read()"}, options=["--force"])
    assert flipped() == [("j", "a", "pass", "fail", "nothing"), ("j", "b", "fail", "pass", "nothing")]


def test_try_shows_the_flips_and_records_nothing(three_runs):
    score(longer_than(0))
    before = store_files()
    write("eval.yaml", "judges: [{name: j, check: 'return len(outputs[\"conversation\"]) > 2'}]")
    assert [row["case_id"] for row in report("judge", "eval.yaml", "--try")] == ["a", "b"]
    assert "--try" in rejudge("diff", "eval.yaml", status=2).err
    assert store_files() == before


def test_as_of_gives_the_report_as_it_stood(three_runs):
    thresholds = {"j": {"min_pass_rate": 1}}
    score(longer_than(0), thresholds=thresholds)
    then, [(moment,)] = report("report"), sql("SELECT max(recorded_at) FROM verdicts")
    runs("out", d="")
    score(longer_than(2), thresholds=thresholds)
    assert report("report", "eval.yaml", "--as-of", moment) == report("report", "--as-of", moment + "Z") == then
    rejudge("report", "--as-of", "2999-01-01", status=1)
    assert "as of" in rejudge("report", "eval.yaml", "--as-of", "3d", status=2).err
    assert "is no time" in rejudge("report", "--as-of", "tuesday", status=2).err


def test_calibration_by_judge_version(three_runs):
    others = [longer_than(0, "lenient"), longer_than(9, "harsh"), {"name": "broken", "check": "1 / 0"}]
    score(longer_than(2), *others)
    for case, value in (("a", "pass"), ("a", "fail"), ("b", "yes"), ("c", "1")):
        rejudge("label", case, "j", value, status=0)
    score(longer_than(1), *others)
    rows = report("calibrate", "eval.yaml")
    current, earlier = (row for row in rows if row["judge"] == "j")
    assert (current["n"], current["agreement"], current["kappa"], current["disagreements"]) == (3, 1, 1, [])
    assert (earlier["current"], earlier["kappa"]) == (False, pytest.approx(0.4))
    assert {"label": "pass", "verdict": "fail", "runs": 1} in earlier["confusion"]
    assert [one["case_id"] for one in earlier["disagreements"]] == ["b"]
    flags = {row["judge"]: row["flags"] for row in rows}
    assert flags == {"j": [], "lenient": ["always passes"], "harsh": ["always fails"], "broken": ["always errors"]}
    assert "label: pass" in rejudge("calibrate", "eval.yaml", status=0).out


def test_labels_agree_with_scores_and_words_however_they_are_spelt(three_runs):
    score({"name": "n", "check": "return 1"}, {"name": "w", "check": "return 'Good'"})
    rejudge("label", "a", "n", "pass", status=0)
    rejudge("label", "a", "w", "good", status=0)
    assert "gives a number" in rejudge("label", "b", "n", "pas", status=2).err
    assert [row["agreement"] for row in report("calibrate", "eval.yaml")] == [1, 1]


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("xyz")), min_size=1))
def test_kappa_is_agreement_beyond_that_of_every_pairing(pairs):
    observed = sum(a == b for a, b in pairs) / len(pairs)
    chance = sum(a == b for a, _ in pairs for _, b in pairs) / len(pairs) ** 2
    assert kappa(pairs) == (None if chance == 1 else pytest.approx((observed - chance) / (1 - chance)))


@pytest.mark.parametrize(
    "saved",
    [
        b"run_id,judge,value\na,j,pass\nb,j,fail\nc,j,\n",
        "\ufeffMy labels;;\r\n\r\nRun ID;Judge;Label\r\na;J;TRUE\r\n;;\r\nb; j ;FALSE\r\n".encode(),
        "run\tjudge\tvalue\tlabel\na\tj\t0\tyes\nb\tj\t1\tno\n".encode("utf-16"),
    ],
)
def test_labels_from_a_csv_file_as_people_save_it(three_runs, saved):
    score(longer_than(0))
    assert "2 new labels" in rejudge("label", write("labels.csv", saved), status=0).out
    assert "0 new labels" in rejudge("label", "labels.csv", status=0).out
    assert sql("SELECT case_id, value FROM labels JOIN runs USING (run_id) ORDER BY 1") == [("a", 1), ("b", 0)]


@pytest.mark.parametrize(
    ("row", "message"), [("b,jj,pass", "Did you mean 'j'"), ("zz,j,pass", "no run"), ("b,j,maybe", "pass or fail")]
)
def test_a_bad_row_is_named_and_no_label_goes_in(three_runs, row, message):
    score(longer_than(0))
    error = rejudge("label", write("labels.csv", f"run_id,judge,value\na,j,pass\n{row}\n"), status=2).err
    assert ("labels.csv:3: " in error, message in error, sql("FROM labels")) == (True, True, [])
