import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError, ShapeWarning, read
from shapemetrics.sources.encoding import ANY_SCRIPT, detect_encoding
from shapemetrics.sources.metadata import matched_metadata
from shapemetrics.sources.models.stimuli import find_stimuli
from tests.sources.helpers import read_one

WESTERN = {
    "French": ["café", "pêche", "crème brûlée", "maïs", "œillet", "à gauche"],
    "German": ["Käse", "Öl", "Gewürz", "süß", "Größe", "Äpfel"],
    "Spanish": ["piña", "limón", "azúcar", "maíz", "¿qué?", "sesión 1ª"],
    "Scandinavian": ["blåbær", "smør", "kött", "Århus", "Ærø", "þorskur"],
    "Portuguese": ["maçã", "pão", "açúcar", "coração", "pêssego", "nº 3"],
    "signs": ["at 10 µM", "left 45°", "a–b", "“go”", "it’s", "“±€”"],
}
OTHER = {
    "shift_jis": ["りんご", "みかん", "刺激", "表示", "ソース", "ポン酢"],
    "gbk": ["苹果", "香蕉", "刺激", "气味", "薄荷", "億"],
    "cp1251": ["яблоко", "банан", "запах", "мята", "кофе", "Ёлка"],
    "mac_roman": ["café", "forêt", "Århus", "maçã", "Öl", "süß"],
}
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]


def tables(words, rng):
    """Data frames and their text: each word alone among plain labels, and then all of them."""
    for chosen in (*([word] for word in words), words):
        plain = [f"odour {k}" for k in range(rng.choice([3, 40]))]
        labels = rng.permutation(chosen + plain).tolist()
        frame = pd.DataFrame(rng.normal(size=(len(labels), 3)).round(4), labels, ["n1", "n2", "n3"])
        separator, decimal = rng.choice([",.", ";,", "\t."])
        yield frame, frame.to_csv(sep=separator, decimal=decimal, lineterminator=str(rng.choice(["\n", "\r\n", "\r"])))


def saved(content, name="x.csv"):
    Path(name).write_bytes(content)
    return name


@pytest.mark.parametrize("encoding", ["cp1252", *UNICODE])
@pytest.mark.parametrize("language", WESTERN)
def test_western_tables_keep_their_labels(rng, language, encoding):
    for k, (frame, text) in enumerate(tables(WESTERN[language], rng)):
        pd.testing.assert_frame_equal(read_one(saved(text.encode(encoding), f"{k}.csv")), frame)


@pytest.mark.parametrize("encoding", OTHER)
def test_other_code_pages_keep_their_numbers_and_their_labels_once_named(rng, encoding):
    for k, (frame, text) in enumerate(tables(OTHER[encoding], rng)):
        path = saved(text.encode(encoding), f"{k}.csv")
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_array_equal(read_one(path), frame)
        pd.testing.assert_frame_equal(read_one(path, encoding=encoding), frame)
        pd.testing.assert_frame_equal(read_one(saved(text.encode("utf-16"), f"{k}.txt")), frame)
    # The last table has all the words.
    assert [warning.category for warning in caught] == [ShapeWarning]
    assert "does not look Western" in str(caught[0].message)


@pytest.mark.parametrize("layout", ["wide", "long", "conditions", "metadata"])
def test_a_table_that_does_not_look_western_is_named_at_every_reading(layout):
    text = {
        "wide": "odour,n1,n2\nяблоко,0.5,1.5\nбанан,2.5,0.25\n",
        "long": "stimulus,neuron,response\nяблоко,a,0.5\nяблоко,b,1.5\nбанан,a,2.5\nбанан,b,0.25\n",
        "conditions": "condition\nяблоко\nбанан\nяблоко\nбанан\n",
        "metadata": "label,odour\nx,яблоко\n",
    }[layout]
    path = saved(text.encode("cp1251"), "odours.csv")
    np.save("x.npy", np.eye(4))
    reader = {
        "metadata": lambda path: matched_metadata(path, ["x"], {}),
        "conditions": lambda path: read("x.npy", conditions=path),
    }.get(layout, read)
    for _ in range(2):
        with pytest.warns(ShapeWarning, match="does not look Western.*This concerns 'odours"):
            reader(path)


def test_escaped_japanese_is_recognised(rng):
    for k, (frame, text) in enumerate(tables(OTHER["shift_jis"], rng)):
        pd.testing.assert_frame_equal(read_one(saved(text.encode("iso2022_jp"), f"{k}.csv")), frame)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_in_the_last_line_of_a_large_file(encoding):
    assert detect_encoding(("odour,0.1234,0.5678\n" * 100_000 + "café,1,2\n").encode(encoding)) == encoding


@pytest.mark.parametrize("encoding", ["cp1252", *UNICODE])
@pytest.mark.parametrize("end", ["", "\n\x1a", "\n" + "\0" * 200])
def test_how_a_short_file_ends(encoding, end):
    table = read_one(saved(f"n1,n2,stimulus\n0.5,2,tea\n3,4.5,café{end}".encode(encoding)))
    assert table.to_dict("index") == {"tea": {"n1": 0.5, "n2": 2}, "café": {"n1": 3, "n2": 4.5}}


@pytest.mark.parametrize("content", [np.linspace(0, 1, 50).tobytes(), bytes(100)])
def test_binary_data_is_refused(content):
    with pytest.raises(InputError, match="binary data"):
        read_one(saved(content))


def test_a_stated_encoding_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        read_one(saved("stimulus,n1\ncafé,0.5\ntea,1.5\n".encode("cp1252")), encoding="utf-8")


@pytest.mark.parametrize(
    ("word", "encoding", "stated"),
    [("мята", "cp1251", "windows-1251"), ("мята", "utf-8", "cp1251"), ("café", "cp1252", "utf-16")],
)
def test_companions_take_a_stated_code_page_only_in_place_of_a_guess(word, encoding, stated):
    metadata = saved(f"label,odour\nx,{word}\n".encode(encoding), "m.csv")
    assert matched_metadata(metadata, ["x"], {}, stated)["odour"].tolist() == [word]
    np.save("x.npy", np.eye(4))
    conditions = saved(f"condition\n{word}\na\n{word}\na\n".encode(encoding), "c.csv")
    assert set(read_one("x.npy", conditions=conditions, encoding=stated).stimuli) == {"a", word}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Le café est très chaud.\nIt’s “fine”.\n", "cp1252"),
        ("Кошка сидит на ковре.\nСобака бежит домой.\n", "cp1251"),
        ("猫がマットの上に座っている。\n今日は天気がいい。\n", "shift_jis"),
        ("猫坐在垫子上。\n今天天气很好。\n", "gbk"),
    ],
)
def test_sentences_show_their_script(text, encoding):
    content = text.encode(encoding)
    assert content.decode(detect_encoding(content, ANY_SCRIPT)) == text


def test_stimuli_in_a_guessed_script_are_shown():
    path = saved("Кошка сидит на ковре.\nСобака бежит домой.\n".encode("cp1251"), "x.txt")
    with pytest.warns(ShapeWarning, match="guessed to be cp1251, in which one stimulus reads 'Кошка сидит на ковре.'"):
        assert len(find_stimuli(path).items) == 2
    assert find_stimuli(saved("Le café est très chaud.".encode("cp1252"), "x.txt")).items == ["Le café est très chaud."]
