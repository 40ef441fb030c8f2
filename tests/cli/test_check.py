from pathlib import Path

HEADER = "state,action,next_state,probability,reward\n"
SOUND = HEADER + "a,x,b,1,1\nb,x,a,1,0\nisland,x,shore,1,0\nshore,x,island,1,0\ntop,x,a,1,0\n"


def test_a_sound_model_lists_what_cannot_be_reached(cli):
    Path("m.csv").write_text(SOUND)
    result = cli("check", "m.csv", "--start", "a")
    assert result.status == 0
    assert "3 states unreachable from the start: island, shore, top\nNo faults" in result.out
    assert cli("check", "m.csv", "--json").json()["never_entered"] == ["top"]


def test_every_fault_is_listed_beside_unreachable_states(cli):
    short = "".join(f"a,y{k},a,0.5,0\n" for k in range(8))
    Path("m.csv").write_text(SOUND + short + "b,y,ilsand,1,0\nb,z,a,1,lots\n")
    result = cli("check", "m.csv", "--start", "a")
    assert result.status == 2
    assert result.out.count("sum to 0.5") == 8
    for words in ("Did you mean 'island'", "Line 16", "start: island, shore, top\n10 faults."):
        assert words in result.out
    assert "and 8 more" in cli("check", "m.csv", "--rows", 2).out


def test_faults_in_a_python_model(cli):
    rules = "0, range(7), lambda s, a: [(0.9, 0, 0)]"
    Path("m.py").write_text(f"import banach\nmodel = banach.from_function({rules})")
    assert cli("check", "m.py").out.count("sum to 0.9") == 7


def test_an_unreadable_file_gets_one_message(cli):
    Path("m.csv").write_text("x,y\n1,2\n")
    assert "no 'state' column" in cli("check", "m.csv").complaint()


def test_a_wrong_start_is_listed_with_the_other_faults(cli, tmp_path):
    (tmp_path / "short.csv").write_text("s,a,sp,p,r\ngood,run,good,0.9,1\n")
    out = cli("check", "short.csv", "--start", "godo").out
    assert "Start state 'godo' is not in the model" in out
    assert out.endswith("2 faults.\n")


def test_unused_columns_are_listed(cli):
    Path("m.csv").write_text("s,a,sp,p,r,note,Duration\na,x,a,1,1,new,2\n")
    assert "--set duration=" in cli("check", "m.csv").complaint()
    for command in (["check"], ["solve", "--discount", 0.5], ["simulate", "--steps", 2]):
        arguments = [*command, "m.csv", "--set", "duration="]
        assert cli(*arguments).out.endswith("Columns not used in m.csv: note, Duration.\n")
        assert cli(*arguments, "--json").json()["unused_columns"] == ["note", "Duration"]
    Path("m.csv").write_text("s,a,sp,p,r,note\na,x,a,0.5,1,new\n")
    assert cli("check", "m.csv").out.endswith("1 fault.\nColumns not used in m.csv: note.\n")


def test_an_encoding_serves_the_model_and_the_policy(cli):
    Path("m.csv").write_text("s,a,sp,r\nŁódź,x,Łódź,1\nŁódź,y,Łódź,2\n", "cp1250")
    assert "--set encoding=" in cli("check", "m.csv").complaint()
    named = "--set", "encoding=cp1250"
    assert cli("convert", "m.csv", "m.banach", *named).status == 0
    for model, encoding in [("m.csv", "cp1250"), ("m.csv", "utf-8-sig"), ("m.banach", "cp1250")]:
        Path("p.csv").write_text("s,a\nŁódź,x\n", encoding)
        result = cli("evaluate", model, "p.csv", "--horizon", 1, "--json", *named)
        assert result.json()["start"]["value"] == 1
