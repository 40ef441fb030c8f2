from pathlib import Path

import banach

TABLE = "from;a;to;p;cost\n007;go;=end;1/4;2,5\n007;go;007;75%;1\n"


def test_nothing_is_lost_along_a_chain_of_formats(cli):
    Path("m.csv").write_text(TABLE)
    assert cli("convert", "m.csv", "m.xlsx", "--terminal", "=end", "--start", "007").status == 0
    for source, target in [
        ("m.xlsx", "m.banach"),
        ("m.banach", "m.parquet"),
        ("m.parquet", "m.tsv"),
    ]:
        assert cli("convert", source, target).status == 0
    model = banach.load("m.tsv")
    assert (model.minimize, model.terminal_states) == (True, ["=end"])
    assert model.to_frame().to_numpy().tolist() == [
        ["007", "go", "007", 0.75, 1],
        ["007", "go", "=end", 0.25, 2.5],
    ]


def test_refusals_write_nothing(cli):
    Path("m.csv").write_text(TABLE)
    assert "no action" in cli("convert", "m.csv", "m.banach").complaint()
    assert "Use .banach" in cli("convert", "m.csv", "m.doc", "--terminal", "=end").complaint()
    assert "would destroy it" in cli("convert", "m.csv", "./m.csv").complaint()
    assert [path.read_text() for path in Path().iterdir()] == [TABLE]
