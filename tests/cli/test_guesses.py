import pytest

TABLE = "stimulus,n1,n2\ncafé,0.5,1\ntea,2,3.5\nmint,1.5,0\n"


@pytest.fixture(params=[["inspect"], ["compare", "--dry-run"]], ids=["inspect", "compare"])
def command(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


def save(folder, encoding, text=TABLE):
    for name in ("a.csv", "b.csv"):
        (folder / name).write_text(text, encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_a_guess_is_named_until_the_encoding_is_given(cli, tmp_path, command, encoding):
    save(tmp_path, encoding)
    outcome = cli(*command, "a.csv", "b.csv")
    assert outcome.status == 0
    assert f"'a.csv', 'b.csv' was guessed to be {encoding}." in outcome.err
    assert outcome.err.count("--encoding") == 1
    outcome = cli(*command, "a.csv", "b.csv", "--encoding", encoding)
    assert (outcome.status, "guess" in outcome.err) == (0, False)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "utf-8-sig", "utf-16"])
def test_what_is_certain_needs_no_line(cli, tmp_path, command, encoding):
    save(tmp_path, encoding, TABLE.replace("é", "e") if encoding == "ascii" else TABLE)
    outcome = cli(*command, "a.csv", "b.csv")
    assert (outcome.status, "encoding" in outcome.out + outcome.err) == (0, False)


def test_a_guess_about_metadata_is_named_even_if_the_command_fails(cli, tmp_path):
    save(tmp_path, "utf-8")
    (tmp_path / "facts.csv").write_text("label,odour\na,мята\nb,мята\n", encoding="cp1251")
    command = ["compare", tmp_path, "--dry-run", "--metadata", tmp_path / "facts.csv", "--where", "odour=мята"]
    outcome = cli(*command)
    assert (outcome.status, "facts.csv' was guessed to be cp1252" in outcome.err) == (1, True)
    save(tmp_path, "cp1251", TABLE.replace("é", "e"))
    outcome = cli(*command, "--encoding", "windows-1251")
    assert (outcome.status, "guess" in outcome.err) == (0, False)
