"""`rejudge search`."""

import pytest

import rejudge as api
from tests.conftest import rejudge, write
from tests.traces import runs, stream

KEY = "sk-ant-api03-" + "Ab1" * 30


def found(text, *options):
    hits = rejudge("search", text, *options, "--format", "json", status=0).json
    return [(hit["case_id"], hit["kind"]) for hit in hits]


def test_it_finds_text_in_messages_calls_and_results_newest_run_first():
    call = ("Bash", {"command": 'grep "Größe (x)" C:\\docs'}, "100% done")
    write("out/old.jsonl", stream("a", says="la GRÖSSE, la größe", at="2027-01-01T00:00:00Z"))
    write("out/new.jsonl", stream("b", calls=[call], at="2027-01-02T00:00:00Z"))
    rejudge("ingest", "out", status=0)
    assert found("GRÖßE") == [("new", "tool_call"), ("old", "message")]
    assert found('"Größe (x)" C:\\') == [("new", "tool_call")]
    assert found("0% d") == [("new", "tool_result")]
    assert found("l.") == found("' OR true --") == []
    limited = rejudge("search", "größe", "--limit", "1", status=0)
    assert "out/new trial 1" in limited.out and "old" not in limited.out
    assert "2 events of 2 runs. These are the first 1" in limited.err
    assert api.open().search("größe").rows["case_id"].to_list() == ["new", "old"]


def test_one_experiment_and_bad_input():
    assert "no store" in rejudge("search", "x", status=0).err
    runs("monday", a="hello")
    runs("tuesday", b="hello")
    rejudge("ingest", "monday", status=0)
    rejudge("ingest", "tuesday", status=0)
    assert found("hello", "--experiment", "monday") == [("a", "message")]
    assert "'monday'" in rejudge("search", "hello", "--experiment", "mondy", status=2).err
    assert "Give some text" in rejudge("search", " ", status=2).err
    assert api.open().search("absent").rows.columns[-1] == "excerpt"


@pytest.mark.parametrize("text", ["before", "after", "Ab1Ab1"])
@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_an_excerpt_never_shows_part_of_a_key(text, format):
    runs("out", a=f"before {'.' * 70} {KEY} \x1b[2J after")
    rejudge("ingest", "out", status=0)
    printed = rejudge("search", text, "--format", format, status=0).out
    assert "[masked:" in printed and "Ab1" not in printed and "\x1b" not in printed
