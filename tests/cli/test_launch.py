from support.pipelines import refold

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_names_and_text_survive_an_ascii_locale(tmp_path):
    source = tmp_path / "städte.jsonl"
    source.write_text('{"city": "Zürich"}\n{"city": "Bern"}', encoding="utf-8")
    result = refold("select", source, 'same=.city === "Zürich"', "city=city", env=ASCII_LOCALE)
    assert result.stdout.split() == ['{"same":true,"city":"Zürich"}', '{"same":false,"city":"Bern"}'], (
        result.stderr
    )


def test_select_loads_neither_the_history_nor_the_log(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    imports = refold("select", tmp_path / "a.csv", "id=id", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "refold.api" in imports
    assert not [name for name in ("sqlite3", "history.recording", "refold.streams.rules") if name in imports]


def test_plugins_lists_brokers():
    assert "\nbrokers\n  kafka " in refold("plugins").stdout


def test_a_plain_run_loads_no_parser_of_options(tmp_path):
    (tmp_path / "p.yaml").write_text("from: {inline: [{id: 1}]}\nto: out.jsonl")
    result = refold("run", "p.yaml", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.stdout.startswith("p: 1 read, 1 written")
    assert "refold.planning" in result.stderr
    assert not [name for name in ("typer", "docscrape") if name in result.stderr]
