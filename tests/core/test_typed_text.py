"""Text as people save and type it: code pages, and lists of names."""

import pytest

from hf_caption import InputError
from hf_caption.files import decode_text
from hf_caption.inference.names import parse_names

WESTERN = ["Un café", "crème brûlée", "Straße, Größe, Tür", "un niño está aquí", "informação, pão e café", "£5 mug"]
WESTERN += [
    "“It’s” 5 € – 20°…",
    "Blåbær på øya",
    "hääyö på ön",
    "l'été à la plage, près de la forêt",
    "São Paulo, Zürich",
]
OTHERS = {
    "cp1250": ["żółty pies na łące", "koń", "kočka", "pes běží po trávě", "fată", "zöld fű", "mačka na kući", "Łza"],
    "cp1251": ["собака бежит", "мяч", "кот на окне", "да"],
    "cp1253": ["ένας σκύλος"],
    "cp1254": ["kadın", "köpek koşuyor", "çiğ"],
    "cp1255": ["כלב"],
    "cp1256": ["كلب يجري"],
    "cp1257": ["šuo bėga", "katė", "kaķis guļ"],
    "shift_jis": ["犬 が 走る", "犬"],
    "gbk": ["一只狗", "狗"],
    "euc_kr": ["강아지"],
    "mac_roman": ["un café", "man’s", "Größe"],
    "cp850": ["un café", "Bär"],
}


@pytest.mark.parametrize("rows", [1, 30])
def test_windows_1252_is_read_and_other_code_pages_are_refused(rows, caplog):
    for words in WESTERN:
        text = "image,caption\n" + f"0.png,{words}\n" * rows
        assert decode_text(text.encode("cp1252"), "x.csv") == text
    for page, words in ((page, words) for page, texts in OTHERS.items() for words in texts):
        with pytest.raises(InputError, match="x.csv has an unknown or mixed encoding at line 2: save it as UTF-8"):
            pytest.fail(decode_text(("image,caption\n" + f"0.png,{words}\n" * rows).encode(page), "x.csv"))
    assert not caplog.text


@pytest.mark.parametrize(
    "form",
    [
        *("- {1}", "* {1}", "•\t{1}", "- [x] {1}", "{0}. {1}", "{0}) {1}", "({0}) {1}", "{0} - {1}", "{0}\t{1}"),
        *("{0} {1}", "{0},{1}", "#{0} {1}", "{1},", "{1}  # mine, all mine", '- "{1}"', "#note\n{1}", "// a, b\n{1}"),
        "Fruit:\n---\n{1}",
    ],
)
def test_a_list_of_names_is_read_as_meant(form):
    names = ["Bramley apple", "pear", "T-shirt"]
    assert parse_names("\n".join(form.format(*each) for each in enumerate(names, 1)), "x") == names


def test_what_belongs_to_a_name_stays():
    names = ["7 Up", "3.5 inch disk", "1,000 piece puzzle", "C# book", "pencil #2", "St. Bernard", "9-iron"]
    assert parse_names("\n".join(["Name", *names, '"#1 fan"', '"a, b, c"']), "x") == [*names, "#1 fan", "a, b, c"]


@pytest.mark.parametrize("line", ["pear, plum", "pear,3", "pear;plum", '"pear", "plum"', '["pear", "plum"]', "#2 pen"])
def test_an_ambiguous_line_is_refused_by_its_number(line):
    with pytest.raises(InputError, match="Line 3 of x .*quotes"):
        parse_names(f"apple\n\n{line}", "x")
