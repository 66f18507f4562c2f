"""From a folder of exports to trials: workbooks, codes, constants, units and analysis files."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import covertly as cv
from covertly.cli import main
from covertly.fitting.problem import Problem
from covertly.fitting.trials import counted
from covertly.models.columns import distinct

HEADER = "set_size,target_present,response\n"
ONE = HEADER + "2,1,1\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check(capsys):
    def check(*arguments, status=0):
        assert main(["check", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return pd.read_csv(io.StringIO(printed.out), dtype={"participant": str}) if printed.out else None, printed.err

    return check


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(content, **options):
    write({"t.csv": content})
    return cv.read_trials("t.csv", **options)


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def test_a_folder_of_mixed_files(check):
    rows = [["Pilot"], [], ["Set Size", "target_present", "response"], [4, True, "yes"], [], [4, False, None]]
    write(
        {
            "data/007.csv": ONE,
            "data/10.TSV": (HEADER + "2,absent,no\n").replace(",", "\t").encode("utf-16"),
            "data/ann.xlsx": workbook(notes=[["ran late"]], trials=rows),
            "data/~$ann.xlsx": "lock",
            "data/._007.csv": b"\0\5",
            "data/007.log": "started",
            "data/old/3.csv": ONE,
        }
    )
    table, said = check("data", "--model=yesno")
    assert table[["participant", "set_size", "target_present", "response"]].to_numpy().tolist() == [
        ["ann", 4, 1, 1],
        ["10", 2, 0, 0],
        ["007", 2, 1, 1],
    ]
    for note in ["Files read: 3", "007.log, old.", "1 unanswered trials (ann: 1)", "above a header: 1"]:
        assert note in said
    assert cv.read_trials("data").index[-1] == (str(Path("data/ann.xlsx")), 6)
    assert cv.read_trials("data/**/*.csv")["participant"].tolist() == ["007", "3"]


def test_file_names_give_columns():
    write({"p01_1_March.csv": ONE, "p01_2_April.csv": ONE, "p02_1_May.csv": ONE})
    table = cv.read_trials(".", file_names="p{participant}_{session}_*")
    assert table[["participant", "session"]].to_numpy().tolist() == [["01", 1], ["01", 2], ["02", 1]]
    assert "Joined the trials of 01 (2 files)." in table.attrs["notes"]


SUBJECT = "subject," + HEADER
SHEET = [HEADER.strip().split(","), [2, 1, 1]]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"sub/a.csv": ONE}, {}, "has no files .* give a pattern"),
        ({"a.csv": ONE, "a.xlsx": workbook(a=SHEET)}, {}, "given twice"),
        ({"a.csv": ONE + "2,0,1\n" * 30, "a (1).csv": ONE + "2,0,1\n" * 30}, {}, "is a copy of"),
        ({"a.csv": ONE, "b.csv": "set_size,target_present\n2,1\n"}, {}, "no column 'response' in b.csv"),
        ({"a.csv": SUBJECT + "1,2,1,1\n", "b.csv": SUBJECT + "1,2,0,1\n"}, {}, "--column participant=subject"),
        ({"a.csv": SUBJECT + "1,2,1,1\n1,2,1,1\n2,2,1,1\n"}, {}, "--column participant=subject"),
        ({"a.csv": "signal,Signal," + HEADER + "1,2,2,1,1\n"}, {}, "2 columns called 'signal'"),
        ({"a.csv": ONE}, {"file_names": "{participant}_*"}, "does not have the form"),
        ({"a.csv": ONE}, {"file_names": "participant"}, "must have from 1 to 6"),
        ({"a.xlsx": workbook(one=SHEET, two=SHEET)}, {}, "several sheets .* one, two"),
        ({"a.xlsx": workbook(one=SHEET)}, {"sheet": "on"}, "Did you mean 'one'"),
        ({"a.xlsx": workbook(one=SHEET)[:900]}, {}, "Cannot open .* as a workbook"),
        ({"a.xlsx": workbook(one=[*SHEET, [2, 1, "#DIV/0!"]])}, {}, "row 3 of a.xlsx, response is '#DIV/0!'"),
        ({"a.csv": HEADER + "2,1,1,0,5\n2,1,1\n"}, {}, "Row 2 of a.csv has more values"),
        ({"a.csv": "note," + HEADER + '"a,2,1,1\nb,2,1,1\n'}, {}, "row 2 of a.csv, a quotation mark"),
        ({"a.csv": "note," + HEADER + '"a,2,1,1\nb",2,1,1\n'}, {}, "row 2 of a.csv, a quotation mark"),
        ({"a.csv": ONE + "2,1"}, {}, "ends part of the way through row 3"),
        ({"a.csv": ONE * 200 + "2,1,\0\0"}, {}, "damaged"),
        ({"a.csv": "signal;set_size;correct;target_present\n0,5;2;1;1\n1.500;2;1;1\n"}, {}, "thousands separator"),
        ({"a.csv": "signal;prevalence\n950;0,5\n1.500;0,5\n"}, {}, "row 3 .* 1.500, but other columns have decimal"),
        ({"a.tsv": "signal\tprevalence\tset_size\ttarget_present\n1,500\t0.5\t2\t1\n"}, {}, "signal is '1,500'"),
        ({"a.csv": "participant," + HEADER + "A b,2,1,1\nＡ\xa0b,2,1,1\n"}, {}, "Spell one person one way"),
        ({"a.csv": ONE}, {"constants": {"set_size": 4}}, "has a column 'set_size' with other values"),
        ({"a.csv": ONE}, {"constants": {"prevalance": 0.2}}, "none called 'prevalence'"),
        ({"a.csv": ONE}, {"constants": {"validity": 0.8}}, "Did you mean 'cue_validity'"),
        ({"a.csv": ONE}, {"constants": {"signal": [1, 2]}}, "constants cannot be"),
        ({"a.csv": ONE}, {"values": {"f": 0}}, "values cannot be"),
        ({"a.csv": ONE}, {"values": {"respons": {"f": 0}}}, "Did you mean 'response'"),
        ({"a.csv": ONE}, {"values": {"response": {"f": 0, "F": 1}}}, "two meanings"),
        ({"a.csv": ONE + "2,1,0\n"}, {"values": {"response": {0: 1}}}, "another code is given that meaning"),
        ({"a.csv": ONE}, {"rt_unit": "minutes"}, "Choose from: s, ms"),
        ({"a.csv": ONE}, {"rt_unit": "ms"}, "no column 'rt'"),
        ({"a.csv": "rt\n400\n500\n600\n", "b.csv": "rt\n0.4\n"}, {"rt_unit": "ms"}, "b.csv, rt is 0.4.*like seconds"),
        ({"a.csv": "rt\n400\n"}, {"rt_unit": "ms", "constants": {"deadline": 2}}, "deadline is 2.*like seconds"),
        ({"a.csv": "rt\n400\n950\n1.234\n"}, {"rt_unit": "ms"}, "thousands separator"),
        ({"a.csv": "rt\n400\n-999\n"}, {"rt_unit": "ms"}, "--values 'rt:-999='"),
        ({"a.csv": "rt\n400\n"}, {"rt_unit": "ms", "where": "0.2 < rt"}, "in milliseconds"),
    ],
)
def test_what_is_ambiguous_is_refused(files, options, message):
    write(files)
    with pytest.raises(cv.InputError, match=message):
        Problem(cv.YesNo(), cv.read_trials(".", **options))


@pytest.mark.parametrize("limit", ["sheets.LARGEST_FILE", "sheets.MOST_COLUMNS", "sheets.MOST_CELLS"])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_files_past_a_limit_are_refused_before_they_are_parsed(monkeypatch, limit, name):
    write({"a.csv": ONE, "a.xlsx": workbook(a=SHEET)})
    monkeypatch.setattr(f"covertly.fitting.reading.{limit}", 2)
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(cv.InputError, match="limit"):
        cv.read_trials(name)


def test_check_holds_trials_to_the_limits_of_a_fit(check, monkeypatch):
    write({"t.csv": ONE + "3,1,1\n4,1,1\n"})
    for module in ("commands", "models.search.arrangements"):
        monkeypatch.setattr(f"covertly.{module}.MOST_ARRANGEMENTS", 2)
    assert "the limit is 2" in check("t.csv", "--model=yesno", status=2)[1]


def test_labels_that_look_like_numbers_are_kept():
    labels = ["1", "01", "007", "10", "1.10", "1e3", "NA"]
    for kept in (labels[:4], labels):
        table = read("id,set_size\n" + "".join(f"{label},2\n" for label in kept), columns={"participant": "id"})
        assert table["participant"].tolist() == kept


def test_a_guessed_encoding_is_pointed_out():
    table = read(("participant," + HEADER + "Müller,2,1,1\n" * 30).encode("cp1252"))
    assert table["response"].tolist() == [1] * 30
    assert "if accents look wrong" in table.attrs["notes"][0]


def test_a_word_far_down_a_long_file_does_not_change_the_labels_above_it():
    assert read("set_size,kind\n" + "2,01\n" * 300_000 + "2,catch\n")["kind"].unique().tolist() == ["01", "catch"]


def test_participants_in_the_index_of_a_data_frame_are_found():
    table = pd.DataFrame({"participant": ["a", "b"], "set_size": 2}).set_index("participant")
    assert cv.read_trials(table)["participant"].tolist() == ["a", "b"]


def test_an_e_prime_export():
    rows = ["C:\\study.emrg", "Subject\tProcedure[Block]\tCue\tProbe.ACC\tProbe.RESP\tProbe.RT"]
    rows += ["1\tPrac\tvalid\t1\t1\t700", "1\tMain\tNeutral\t0\t2\t512", "2\tMain\tinvalid\t0\t\t0"]
    rows += ["2\tMain\tcongruent\t1\t1\t1250"]
    table = read(
        "\r\n".join(rows).encode("utf-16"),
        columns={"participant": "Subject", "part": "Procedure[Block]", "cue_valid": "Cue", "correct": "Probe.ACC"}
        | {"rt": "Probe.RT"},
        constants={"set_size": 2, "cue_validity": "80%", "deadline": 2000},
        where=["part == 'main'", "Probe.RESP != ''"],
        rt_unit="ms",
    )
    assert table[["rt", "deadline"]].to_numpy().tolist() == [[0.512, 2], [1.25, 2]]
    assert Problem(cv.Localisation(), table).conditions()["cue_validity"].fillna(-1).tolist() == [-1, 0.8]


def test_a_column_becomes_numbers_once_other_rows_are_filtered_out():
    table = read("kind,set_size,rt\nsurvey,many,None\ntrial,8.0,0.5\n", where="kind == 'trial' and rt > 0.2")
    assert table[["set_size", "rt"]].to_numpy().tolist() == [[8, 0.5]]


def test_check_accounts_for_every_row(check):
    rows = ["a,1,2,1,j", "a,2,2,1,J", "a,2,2,0,None", "a,2,4,0,f", "b,2,4,1,f", "c,2,2,1,None", "a,2,2,0,f"]
    write({"t.csv": "\n".join(["participant,block,set_size,target_present,key", *rows])})
    options = ["--column=response=key", "--values=response:f=0,j=1,None=", "--where=block > 1 and set_size == 2"]
    table, said = check("t.csv", "--model=yesno", *options)
    assert table["count"].sum() == 2
    for note in [
        "Left out 1 of 7 rows by the filter block > 1.",
        "Left out 2 of 7 rows by the filter set_size == 2.",
        "no rows of these participants: b.",
        "Left out 2 unanswered trials (a: 1, c: 1).",
        "who have no answered trial: c.",
        "f as 0 (×1), j as 1 (×1), None as empty (×2)",
        "does not use these columns: block, key.",
    ]:
        assert note in said


def test_check_names_and_counts_the_bad_rows_themselves(check):
    write({"t.csv": ONE + "2,1,9\n2,1,2\n2,1,2\n", "u.csv": "counts," + HEADER + "5,2,1,1\n"})
    assert "In row 3, response is 9" in (said := check("t.csv", "--model=yesno", status=2)[1])
    assert "3 rows have this problem" in said
    assert "none called 'count'" in check("u.csv", "--model=yesno", status=2)[1]


def test_check_points_out_what_the_trials_contradict(check):
    header = "set_size,target_present,cue_valid,response,count\n"
    write({"t.csv": header + "2,1,1,0,200\n2,1,0,0,200\n2,0,,1,100\n"})
    said = check("t.csv", "--model=yesno", "--constant=cue_validity=0.8")[1]
    for note in ["cue_validity of 0.8, but 50%", "prevalence of 0.5, but 80%", "far below chance"]:
        assert note in said
    said = check("t.csv", "--model=yesno", "--constant=cue_validity=0.5", "--constant=prevalence=0.8")[1]
    assert "taken to expect" not in said
    write({"t.csv": "set_size,cue_valid,validity,correct\n2,1,1,1\n2,0,0,1\n"})
    assert "always 0 or 1" in check("t.csv", "--model=localisation", "--column=cue_validity=validity")[1]


def test_values_on_the_command_line(check):
    write({"t.csv": HEADER + '2,1,","\n2,0,.\n'})
    assert check("t.csv", "--model=yesno", "--values=response:,=1,.=0")[0]["response"].tolist() == [0, 1]
    with pytest.raises(SystemExit):
        main(["check", "t.csv", "--model=yesno", "--values=signal:low=0,5"])


ANALYSIS = """
trials = "data"
model = "yesno"
where = "block > 1"
[columns]
response = "Key"
[values.response]
f = 0
j = 1
[constants]
set_size = 4
[set]
lapse = 0
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_analysis_file_runs_from_any_folder_and_options_add_to_it(check, encoding):
    write(
        {
            "study/a.toml": ANALYSIS.replace("\n", "\r\n").encode(encoding),
            "study/data/ann.csv": "block,target_present,key\n1,1,f\n2,1,j\n3,0,f\n",
        }
    )
    assert cv.read_trials("study/a.toml")["response"].tolist() == [1, 0]
    table, _ = check("study/a.toml", "--constant=set_size=8", "--where=block < 3")
    assert table[["participant", "set_size", "response", "count"]].to_numpy().tolist() == [["ann", 8, 1, 1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("where", "wher", "Did you mean 'where'"),
        ('"yesno"', "yesno", "not valid TOML"),
        ('trials = "data"', "", "where the trials are"),
        ('model = "yesno"', "", "Say which model"),
        ('"yesno"', "4", "model cannot be 4"),
        ("set_size = 4", 'set_size = 4\nrt_unit = "ms"', "Move it to the top"),
        ("j = 1", 'j = 1\nrt_unit = "ms"', "Move it to the top"),
        ("set_size = 4", "set_size = 4\nSET_SIZE = 2", "one name twice"),
        ("j = 1", "0.5 = 1", "quotation marks around any code"),
        ("lapse = 0", "lapse = true", "lapse"),
        ("block > 1", "open('ran', 'w') == block", "Cannot read the filter"),
        ("lapse = 0", "sigma = \"~ log(open('ran', 'w'))\"", "Cannot read the formula"),
        ("lapse = 0", "sigma = \"Gamma(1, open('ran', 'w'))\"", "Cannot read"),
    ],
)
def test_bad_analysis_files(check, old, new, message):
    write({"a.toml": ANALYSIS.replace(old, new), "data/ann.csv": "block,target_present,key\n2,1,j\n"})
    assert message in check("a.toml", status=2)[1]
    assert not Path("ran").exists()


def test_an_analysis_file_stands_alone_and_a_fit_needs_a_folder(check, capsys):
    write({"a.toml": ANALYSIS, "t.csv": ONE})
    assert "give it alone" in check("a.toml", "t.csv", status=2)[1]
    assert main(["fit", "a.toml"]) == 2
    assert "Say where the results go" in capsys.readouterr().err


def test_check_imports_no_sampler_and_writes_utf_8_in_any_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write({"t.csv": "participant," + HEADER + "Zoë,2,1,1\nZoe\u0308,2,1,1\n"})
    script = "import sys, covertly.cli as c; c.main(['check', 't.csv', '--model=yesno']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.decode().split()
    assert loaded[1] == "Zoë,2,0.5,1,1,1,2"
    assert {"pandas", "pymc", "pytensor", "nutpie", "openpyxl"} & set(loaded) == {"pandas"}


def test_the_psychopy_export(check, shared):
    table, _ = check(
        shared / "data/exports/psychopy_posner.csv",
        *["--model=localisation", "--constant=set_size=2", "--constant=cue_validity=0.8", "--column=correct=corr"],
        *["--column=target_location=probeX", "--values=target_location:-8=1,8=2", "--column=cue_valid=valid"],
        *["--column=cue_location=cueOri", "--values=cue_location:180=1,0=2"],
        *["--column=response=resp", "--values=response:left=1,right=2"],
    )
    counts = table.set_index(["cue_location", "target_location", "response"])["count"].to_dict()
    assert counts == {(1, 1, 1): 20, (2, 2, 2): 20, (2, 1, 1): 5, (1, 2, 2): 4, (1, 2, 1): 1}


def test_the_jspsych_export(check, shared):
    path = shared / "data/exports/jspsych_search.csv"
    assert "--where" in check(path, "--model=yesno", status=2)[1]
    table, said = check(path, "--model=yesno", "--values=response:f=0,j=1", "--where=test_part == 'absence1'")
    assert table.groupby(table["response"] == table["target_present"])["count"].sum().tolist() == [10, 158]
    assert "Left out 432 of 600 rows" in said
    options = {"where": "test_part == 'practice'", "rt_unit": "ms"}
    assert cv.read_trials(path, columns={"rt": "RT"}, **options)["rt"].iloc[0] == pytest.approx(8.739008)
    with pytest.raises(cv.InputError, match="2 columns called 'rt'"):
        cv.read_trials(path, **options)


TRIALS = st.lists(
    st.fixed_dictionaries(
        {
            "participant": st.sampled_from(["1", "01", "007", "NA", "a b", "x,y", 'q"']),
            "set_size": st.integers(1, 8),
            "signal": st.integers(-9999, 9999).map(lambda n: n / 100).filter(lambda n: n != -99),
            "target_present": st.integers(0, 1),
            "response": st.integers(0, 1),
        }
    ),
    min_size=1,
    max_size=12,
).map(pd.DataFrame)


@given(TRIALS, st.sampled_from(",;\t|"), st.sampled_from(".,"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_table_comes_back_as_it_was_saved(trials, separator, decimal, encoding):
    text = "A title\n\n" + trials.rename(columns=str.upper).to_csv(sep=separator, decimal=decimal, index=False)
    table = read(text.encode(encoding))
    pd.testing.assert_frame_equal(table.reset_index(drop=True), trials, check_dtype=False)


@given(st.permutations(range(1, 6)), st.lists(st.integers(1, 5), min_size=1))
def test_codes_are_replaced_all_at_once(places, codes):
    table = cv.read_trials(pd.DataFrame({"response": codes}), values={"response": dict(enumerate(places, 1))})
    assert table["response"].tolist() == [places[code - 1] for code in codes]


@given(TRIALS, st.integers(2, 50))
def test_repeats_change_the_counts_and_nothing_else(trials, repeats):
    model, repeated = cv.YesNo(criterion=0, lapse=0), trials.loc[trials.index.repeat(repeats)]
    once, often = Problem(model, trials), Problem(model, repeated)
    assert (often.likelihood.observed == repeats * once.likelihood.observed).all()
    assert {name: each.shape for name, each in often.likelihood.data.items()} == {
        name: each.shape for name, each in once.likelihood.data.items()
    }
    assert Problem(model, counted(model, repeated)).conditions().to_csv(index=False) == often.conditions().to_csv(
        index=False
    )


@given(st.integers(0, 99), st.sampled_from([1, 3, 50]), st.sampled_from([1, 3, 40]), st.sampled_from([1, 0.5]))
def test_distinct_rows_are_numbered_in_order(seed, values, width, step):
    rows = np.random.default_rng(seed).integers(-1, values, (60, width)) * step
    _, first, codes = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    assert [part.tolist() for part in distinct(*rows.T)] == [codes.tolist(), first.tolist()]
