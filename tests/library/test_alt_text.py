"""The `alt` command. A stand-in captions each picture by its file's name."""

import json
import os
import random
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pyromark
import pytest
from helpers import cli, needs, noise
from stand_in_captioner import StandInCaptioner

from hf_caption import InputError
from hf_caption.inference import bulk, reading
from hf_caption.library.alt_text import alt, pages

AWKWARD = 'a chart titled "R&D <b> {{ x }} {% y %} [z](w) `c` *d* _e_ | $5 \\ café\'s &amp; 日本"'


class NamingCaptioner(StandInCaptioner):
    asked = None

    def check(self, **options):
        NamingCaptioner.asked = options

    def batches(self, images, **_):
        yield [{"image": image} | self.row(Path(image).stem) for image in images]

    def row(self, name):
        if name == "broken":
            return {"error": "Cannot read the image"}
        return {"caption": AWKWARD if name == "awkward" else f"a {name}", "review": name == "blur"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "Captioner", NamingCaptioner)
    monkeypatch.chdir(tmp_path)
    for name in ["dog", "awkward", "blur", "broken", "img/cat", "img/red café", "static/img/bus", "img/a,b"]:
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(f"{name}.png").write_text(name)
    return tmp_path


def written(name, text, **options):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    alt(name, write=True, **options)
    return Path(name).read_bytes().decode()


def alts_in(markup):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attrs: found.extend([dict(attrs).get("alt")] * (tag == "img"))
    parser.feed(markup)
    return found


# Each « » holds what `alt` must add, so a case with none must stay as it is.
TAG, TEXT = '« alt="A dog."»', "«A dog.»"
ANYWHERE = [
    f'<img{TAG} src="dog.png">',
    f"<p>é 日本 😀 <img{TAG} src='dog.png' title=\"a > b\"/></p>",
    f'<img{TAG}\n  src="dog.png"\n  width="3" />',
    f'<picture><source srcset="dog.png 2x"/><img{TAG} src="gone.png"/></picture>',
    f'<img{TAG} src="blur.png" data-src="dog.png" data-alt="x"/>',
    '<img src="dog.png" alt=""/> <img alt="Rex" src="dog.png"/> <img src="dog.png" alt/>',
    '<img src="dog.png" role="presentation"/> <img src="dog.png" :alt="name"/>',
    '<img src="https://example.invalid/dog.png"/> <img src="//example.invalid/dog.png"/> <img src="blur.png"/>',
    '<pre><code><img src="dog.png"/>\n\n![](dog.png)</code></pre>',
    'a <code><img src="dog.png"/> ![](dog.png)</code>',
    "<a title='<img src=\"dog.png\"> ![](dog.png)'>x</a>",
    '{/* <img src="dog.png"/> } ![](dog.png) */}',
    "Words, < 3 & more.",
]
NOT_MDX = [
    f"<IMG{TAG} SRC=dog.png>",
    '<!-- <img src="dog.png">\n\n![](dog.png) -->',
    "<script>let a = '<img src=\"dog.png\">'</script>",
    '<textarea><img src="dog.png"></textarea>',
    f'<img{TAG} src="{{{{ "dog.png" | relative_url }}}}">',
    f'<img{TAG} src="{{{{ site.url }}}}{{{{ site.baseurl }}}}/dog.png">',
    '<img src="{{ page.folder }}/dog.png"> <img src="dog.png" {% if a > b %}alt="x"{% endif %}>',
    '{% comment %}\n\n<img src="dog.png">\n\n{% endcomment %} {#- <img src="dog.png"> -#}',
    '{{< highlight html >}}\n<img src="dog.png">\n{{< /highlight >}}',
    "<?php echo '<img src=\"dog.png\">' ?>",
]
MARKDOWN = [
    f'é ![{TEXT}](dog.png "Title") and [![{TEXT}](<dog.png>)](page.md)',
    f"![{TEXT}][Pet]\n\n[pet]: dog.png",
    f"| a | b |\n|---|---|\n| ![{TEXT}](dog.png) | `![](dog.png)` |",
    f"> - ![{TEXT}](dog.png?v=2#top)",
    f"<div>\n\n![{TEXT}](dog.png)\n\n</div>",
    f"---\n![{TEXT}](dog.png)\n\n---",
    f"`{{{{` ![{TEXT}](dog.png) `}}}}`",
    '```html\n<img src="dog.png">\n\n![](dog.png)\n```',
    "- ~~~\n  ![](dog.png)\n  ~~~",
    '``![](dog.png) ` <img src="dog.png">`` \\![](dog.png) \\<img src="dog.png"> ![][unknown]',
    "![Rex](dog.png) ![![](dog.png)](dog.png)",
]
CASES = {
    ".html": [*ANYWHERE, *NOT_MDX, "![](dog.png)", f"<![if x]><![odd]><img{TAG} src=dog.png>"],
    ".md": [
        *ANYWHERE,
        *NOT_MDX,
        *MARKDOWN,
        'Code:\n\n    ![](dog.png)\n    <img src="dog.png">',
        f'!!! note "Pets"\n\n    ![{TEXT}](dog.png)\n\n    ```\n\n    ![](dog.png)\n    ```\n\n        ![](dog.png)',
        f'<figure markdown="span">\n  ![{TEXT}](dog.png){{ width=3 }}\n</figure>',
        f"## Pets {{#pets}}\n![{TEXT}]({{{{ site.baseurl }}}}/dog.png)",
        '![](dog.png){alt="Rex"}',
        '> a <img src="dog.png"\n> alt="Rex">',
    ],
    ".mdx": [
        *ANYWHERE,
        *MARKDOWN,
        f"<Tabs>\n<Tab>\n     ![{TEXT}](dog.png)\n        ```\n\n        ![](dog.png)\n        ```\n</Tab>\n</Tabs>",
        f"import pet from './dog.png'\n\n<Image{TAG} src={{pet}} style={{{{a: {{b: 1 > 2}}}}}} />",
        f"<img{TAG} src={{require('@site/dog.png').default}} />",
        'export const Pet = () => {\n\n  return <img src="dog.png" />\n}',
        'export const text = "![](dog.png)"',
        '{show && <img src="dog.png" />} <img src="dog.png" {...props} /> <img src="dog.png" alt={name} />',
    ],
}


def before_and_after(case):
    return re.sub("«.*?»", "", case), re.sub("[«»]", "", case)


@pytest.mark.parametrize("suffix", CASES)
def test_each_construct(site, suffix):
    for case in CASES[suffix]:
        before, after = before_and_after(case)
        assert written(f"page{suffix}", before) == after


@pytest.mark.parametrize("suffix", CASES)
def test_no_other_byte_ever_changes(site, suffix):
    chance, page = random.Random(suffix), Path(f"page{suffix}")
    for _ in range(40):
        front = chance.choice(["", '---\ncover: <img src="dog.png"> ![](dog.png)\n---\n\n'])
        text = front + "\n\nAnd:\n\n".join(chance.choices(CASES[suffix], k=6)) + chance.choice(["", "\n", " \n\n"])
        ends = chance.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
        text = re.sub("\n", lambda _, ends=ends: chance.choice(ends), text)
        mark, encoding = chance.choice([("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be")])
        before, after = (each.encode(encoding) for each in before_and_after(mark + text))
        page.write_bytes(before)
        for _ in range(2):
            alt(page, write=True)
            assert page.read_bytes() == after


@pytest.mark.parametrize("suffix", CASES)
def test_a_mangled_page_gains_alt_texts_and_nothing_else(site, suffix):
    chance = random.Random(suffix)
    for _ in range(40):
        whole = before_and_after("\n".join(CASES[suffix]))[0]
        starts = [chance.randrange(len(whole)) for _ in range(12)]
        text = "".join(whole[start : start + chance.randrange(90)] for start in starts)
        after = written(f"page{suffix}", text)
        assert (
            after.replace('<img alt="A dog."', "<img").replace(' alt="A dog."', "").replace("![A dog.]", "![]") == text
        )
        assert written(f"page{suffix}", after) == after


def test_text_is_escaped_for_its_place(site):
    sentence = "A" + AWKWARD[1:] + "."
    markdown = written("a.md", '| a |\n|---|\n| ![](awkward.png) <img src="awkward.png"> |')
    page = written("a.html", '<img src="awkward.png">')
    assert alts_in(pyromark.html(markdown, options=pyromark.Options.ENABLE_TABLES) + page) == [sentence] * 3
    assert page.isascii() and "日本" in markdown
    assert not set("{}$`") & set(markdown + page)

    Path("old.html").write_bytes('<p>Un café très âgé à Noël</p><img src="img/red café.png">'.encode("cp1252"))
    alt("old.html", write=True)
    assert b'<img alt="A red caf&#233;." src="img/red caf\xe9.png">' in Path("old.html").read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("a.html", '<img src="img/red%20caf%C3%A9.png?w=3&amp;h=4">', "img/red café.png"),
        ("a.html", '<img src="img/red cafe\u0301.png">', "img/red café.png"),
        ("a.html", '<img srcset="gone.png 1x,img/a,b.png 2x">', "img/a,b.png"),
        ("a.html", '<base href="/img/"><img src="cat.png">', "img/cat.png"),
        ("a.html", '<img src="img\\cat.png">', "img/cat.png"),
        ("posts/a.html", '<img src="/../img/bus.png">', "static/img/bus.png"),
        ("posts/a.md", "![](../dog.png)", "dog.png"),
        ("a.md", '<img src="../img/cat.png">', "img/cat.png"),
        ("posts/a.html", '<img src="dog.png">', None),
        ("a.html", '<base href="https://example.invalid"><img src="/dog.png">', None),
        ("a.html", '<video><source src="dog.png"></video><img src="%00">', None),
        ("a.html", f'<img src="{"a" * 5000}">', None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_is_found_as_the_site_would(site, name, text, found):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    (row,) = alt(name, check=True).rows
    assert row.get("image") == (found and os.path.realpath(found))


def test_an_address_that_fits_two_pictures_needs_a_root(site):
    Path("static/dog.png").write_text("another")
    assert written("a.md", "![](/dog.png)") == "![](/dog.png)"
    assert "fits both" in alt("a.md").rows[0]["reason"]
    assert written("a.md", "![](/dog.png)", root="static") == "![A dog.](/dog.png)"


def test_the_diff_applies_and_check_sets_the_status(site, capsys):
    before = b"# Pets\r\n![](https://example.invalid/a.png) ![](gone.png)\r\n![](dog.png)"
    Path("a.md").write_bytes(before)
    Path("node_modules").mkdir()
    Path("node_modules/a.md").write_bytes(before)
    status, diff, err = cli(capsys, "alt", ".")
    assert (status, Path("a.md").read_bytes()) == (0, before)
    assert "a.md:2: no alt text: there is no file for gone.png" in err and "Remote: 1. No file: 1." in err
    subprocess.run(["git", "apply"], input=diff.encode(), check=True, capture_output=True)
    assert Path("a.md").read_bytes() == before.replace(b"![](dog", b"![A dog.](dog")

    Path("b.md").write_text("![](dog.png)")
    assert cli(capsys, "alt", "b.md", "--check", "--model", "none")[:2] == (1, "")
    assert cli(capsys, "alt", "b.md", "--write")[:2] == (0, "")
    assert cli(capsys, "alt", "b.md", "--check")[:2] == (0, "")


def test_a_doubtful_caption_waits_for_review(site, capsys):
    Path("a.md").write_text("![](blur.png) ![](dog.png)")
    for _ in range(2):
        _, _, err = cli(capsys, "alt", "a.md", "--write", "--output", "alt.jsonl")
        assert "needs review: A blur." in err and "hf-caption review alt.jsonl" in err
        assert Path("a.md").read_text() == "![](blur.png) ![A dog.](dog.png)"
    (row,) = map(json.loads, Path("alt.jsonl").read_text().splitlines())
    Path("alt.jsonl").write_text(json.dumps(row | {"caption": "iPhone on\na desk", "reviewed": True}) + "\n")
    alt("a.md", write=True, output="alt.jsonl")
    assert Path("a.md").read_text() == "![iPhone on a desk.](blur.png) ![A dog.](dog.png)"


def test_an_svgs_own_title_comes_first(site):
    for name, title in ("map", "how to find us"), ("card", "ann@example.com"):
        Path(f"{name}.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg"><title>{title}</title></svg>')
    assert written("a.md", "![](map.svg) ![ ](card.svg)") == "![How to find us.](map.svg) ![A card.](card.svg)"


@pytest.mark.parametrize("is_installed", [True, False])
def test_text_is_read_where_the_extra_is_installed(site, monkeypatch, is_installed):
    monkeypatch.setattr(reading, "is_installed", lambda: is_installed)
    written("a.md", "![](dog.png)")
    assert NamingCaptioner.asked.get("read_text", False) == is_installed


def test_a_bad_page_or_picture_stops_no_other(site, capsys, monkeypatch):
    monkeypatch.setattr(pages, "MAX_PAGE_BYTES", 100)
    Path("empty.md").touch()
    Path("large.md").write_text("a" * 101)
    Path("gone.md").symlink_to("nowhere.md")
    Path("real.txt").write_text("![](broken.png) ![](dog.png)")
    Path("real.txt").chmod(0o640)
    Path("link.md").symlink_to("real.txt")
    status, _, err = cli(capsys, "alt", ".", "--write")
    assert status == 1 and "large.md is larger than the limit" in err and "Unreadable: 1" in err
    assert Path("real.txt").read_text() == "![](broken.png) ![A dog.](dog.png)"
    assert Path("link.md").is_symlink() and Path("real.txt").stat().st_mode & 0o777 == 0o640


def test_a_page_that_is_edited_meanwhile_is_kept(site, monkeypatch):
    monkeypatch.setattr(NamingCaptioner, "check", lambda *_, **__: Path("a.md").write_text("Mine"))
    Path("a.md").write_text("![](dog.png)")
    report = alt("a.md", write=True)
    assert Path("a.md").read_text() == "Mine"
    assert "changed while" in report.errors[0] and report.rows[0]["status"] == "missing" and not report.diff


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("gone", {}, "There is no gone"),
        ("dog.png", {}, "not a page"),
        ("img", {}, "Found no HTML"),
        ("a.md", {"root": "gone"}, "must be a folder"),
        ("a.md", {"write": True, "check": True}, "changes nothing"),
        ("a.md", {"output": "a.txt"}, "must end in"),
    ],
)
def test_mistakes_are_named(site, path, options, cause):
    Path("a.md").write_text("![](dog.png)")
    with pytest.raises(InputError, match=cause):
        alt(path, **options)


def test_a_mkdocs_site_changes_only_in_its_alt_texts(site):
    needs("mkdocs")
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    Path("docs/img").mkdir(parents=True)
    for name in ("dog", "awkward"):
        noise(0).save(f"docs/img/{name}.png")
    Path("mkdocs.yml").write_text("site_name: Pets\nplugins: []\nmarkdown_extensions: [admonition, attr_list]\n")
    Path("docs/index.md").write_bytes(b"# Home\r\n\r\n![](img/dog.png){ width=9 }\r\n\r\n    ![](img/dog.png)\r\n")
    Path("docs/guide.md").write_text(
        '# Guide\n\n!!! note\n\n    ![](img/awkward.png)\n\n<img src="../img/awkward.png">\n\n'
        "| a | b |\n|---|---|\n| ![](img/awkward.png) | ![Rex](img/dog.png) |\n"
    )

    def built():
        build(load_config("mkdocs.yml", strict=True))
        markup = "".join(Path("site", name).read_text("utf-8") for name in ("index.html", "guide/index.html"))
        return re.sub("Build Date.*", "", markup)

    before = built()
    assert len(alt("docs", write=True).rows) == 4
    after = built()
    assert alts_in(after) == ["A dog.", *["A" + AWKWARD[1:] + "."] * 3, "Rex"]
    assert re.sub(' alt="[^"]*"', "", after) == re.sub(' alt="[^"]*"', "", before)
    assert not alt("docs", write=True).rows
    assert not alt("site", check=True).rows
