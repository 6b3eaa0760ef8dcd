"""The code page that is guessed. The list of candidates answers to this file."""

import pytest
from table_files import quietly, read

WESTERN = [
    ["Größe", "München", "Straße"],
    ["café", "crème", "Noël"],
    ["España", "año", "Málaga"],
    ["São Paulo", "coração"],
    ["città", "perché"],
    ["Göteborg", "Malmö", "Växjö"],
    ["København", "Århus", "Næstved"],
    ["Zürich"],
    ["José"],
    ["Élan"],
    ["Å", "à", "nº"],
    ["a £30 ticket"],
    ["in €"],
    ["at 20 °C"],
    ["in µg/m³"],
    ["it’s “fine” – yes"],
]
OTHERS = {
    "cp1251": ["Москва", "Новосибирск", "область"],
    "cp932": ["東京都", "大阪府", "ひらがなの名前"],
    "cp949": ["서울특별시", "부산광역시", "대한민국"],
    "gb18030": ["北京市", "上海市", "中华人民共和国"],
    "utf-16-be": ["Größe", "Москва"],
}
CASES = [*(("cp1252", words) for words in WESTERN), *OTHERS.items(), ("cp932", ["男", "女"])]


def table(words, rows):
    return "name,n\n" + "".join(f"{word},{k}\n" for k, word in enumerate(words * rows))


@pytest.mark.parametrize("rows", [2, 500])
@pytest.mark.parametrize(("encoding", "words"), CASES)
def test_the_letters_come_back(encoding, words, rows):
    assert quietly(table(words, rows).encode(encoding))["name"].tolist() == words * rows


def test_one_late_letter_is_enough():
    assert (
        quietly((table(["plain"], 50_000) + "Köln,1\n").encode("cp1252"))["name"].iloc[-1] == "Köln"
    )


def test_another_code_page_can_be_named():
    words = ["Łódź", "Kraków"]
    assert read(table(words, 1).encode("cp1250"), encoding="cp1250")["name"].tolist() == words
    with pytest.raises(ValueError, match=r"not utf-8 text.*--encoding"):
        read(table(words, 1).encode("cp1250"), encoding="utf-8")


@pytest.mark.parametrize(("encoding", "words"), CASES)
def test_a_header_above_nothing_but_digits(encoding, words):
    text = ",".join([*words, "x"]) + ("\n" + "12.5," * len(words) + "3") * 3000
    assert list(quietly(text.encode(encoding))) == [*words, "x"]
