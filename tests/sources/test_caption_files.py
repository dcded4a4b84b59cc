import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline.errors import CutlineError
from cutline.scoring.predictions import match, read_predictions
from cutline.sources.caption_files import read_captions
from cutline.sources.columns import FileSettings
from cutline.tables import csv_row

CLEAN = {"a.jpg": ["a dog, running", "None"], "b.jpg": ["a cat"]}
RECORDS = [{"file_name": name, "text": text} for name, texts in CLEAN.items() for text in texts]
SAME = {
    "clean.csv": 'image,caption\na.jpg,"a dog, running"\na.jpg,None\nb.jpg,a cat\n',
    "excel.csv": '\ufeffimage,caption,,\r\na.jpg,"a dog, running",,\r\n,,,\r\n\r\na.jpg,None,,\r\nb.jpg,a cat,,',
    "unquoted.csv": "image,caption\na.jpg,a dog, running\na.jpg,None\nb.jpg,a cat\n",
    "semicolons.csv": "sep=;\nMy photos, 2026\nImage ; Caption\na.jpg;a dog, running\na.jpg;None\nb.jpg;a cat\n",
    "tabs.tsv": "caption\tfile name\na dog, running\ta.jpg\nNone\ta.jpg\na cat\tb.jpg\n",
    "flickr30k.csv": "image_name| comment_number| comment\na.jpg| 0| a dog, running\na.jpg| 1| None\nb.jpg| 0| a cat\n",
    "wide.csv": 'id,file,caption_1,caption_2\n1,a.jpg,"a dog,\nrunning",None\n2,b.jpg,a cat\n',
    "listed.csv": """image,captions\na.jpg,"['a dog, running', 'None']"\nb.jpg,"[""a cat""]"\n""",
    "bare.csv": "a.jpg,a dog, running\ra.jpg,None\rb.jpg,a cat\r",
    "flickr.txt": "a.jpg#0\ta dog, running\na.jpg#1\tNone\nb.jpg#0\ta cat\n",
    "spaces.txt": "a.jpg#zhc#0 a dog, running\na.jpg#zhc#1 None\nb.jpg#zhc#0 a cat\n",
    "metadata.jsonl": "\r\n".join(map(json.dumps, RECORDS)) + "\n\n",
    "records.json": "\ufeff" + json.dumps(RECORDS),
    "mapping.json": json.dumps(CLEAN),
    "coco.json": json.dumps(
        {
            "images": [{"id": name.upper(), "file_name": name} for name in CLEAN],
            "annotations": [{"image_id": r["file_name"].upper(), "caption": r["text"]} for r in RECORDS],
        }
    ),
    "karpathy.json": json.dumps(
        {"images": [{"filename": name, "sentences": [{"raw": t} for t in texts]} for name, texts in CLEAN.items()]}
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="captions.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_captions(tmp_path / name, FileSettings(**settings))

    return read


def texts(found):
    return {entry.name: entry.captions for entry in found.entries.values()}


@pytest.mark.parametrize("name", SAME)
def test_every_format_and_habit_gives_the_same_captions(read, name):
    assert texts(read(SAME[name], name)) == CLEAN


def test_parquet(read):
    assert texts(read(pd.DataFrame(RECORDS).to_parquet(), "captions.parquet")) == CLEAN


@given(
    st.lists(st.text("ab,;|\t\"' \n", max_size=12).map("x{}".format), min_size=1, max_size=5), st.sampled_from(",;\t|")
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, captions, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("caption", "image"), *((c, "a.jpg") for c in captions)])
    (path := tmp_path_factory.mktemp("csv") / "captions.csv").write_bytes(text.getvalue().encode())
    assert texts(read_captions(path)) == {"a.jpg": [" ".join(caption.split()) for caption in captions]}


@given(st.text("@=+-' a", max_size=5), st.sampled_from(["", "@", "-", "'="]))
def test_cutlines_own_csv_is_read_back_unchanged(tmp_path_factory, caption_prefix, name_prefix):
    name, caption = f"{name_prefix}a.jpg", f"{caption_prefix}x"
    path = tmp_path_factory.mktemp("csv") / "captions.csv"
    row = csv_row([name, caption, -0.5])
    # The second is the row as a spreadsheet saves it.
    for saved_row in (row, row.replace('"', "")):
        path.write_text(f"image,caption,log_probability\n{saved_row}\n")
        assert texts(read_captions(path)) == {name: [" ".join(caption.split())]}


@pytest.mark.parametrize(
    "caption",
    ["'+1' on a sign", "x < y > z & R&D &copy", "A <b> tag", "The <End> key", "<script>x</script>", "a <unk>"],
)
def test_text_that_resembles_markup_is_unchanged(read, caption):
    assert texts(read(f"image,caption\na.jpg,{caption}")) == {"a.jpg": [caption]}


@pytest.mark.parametrize(
    "caption",
    [
        "<start> Red &amp; green <end>",
        "[CLS] Red & green<|endoftext|>",
        "<div><style>p {}</style>Red&nbsp;&amp;<br>gr<i>ee</i>n<!-- note --></div>",
    ],
)
def test_markup_is_removed(read, caption):
    assert texts(read(json.dumps({"a.jpg": caption}), "captions.json")) == {"a.jpg": ["Red & green"]}


def test_special_tokens_in_predictions_stop_scoring(read):
    with pytest.raises(CutlineError, match=r"p.json has special tokens \(<end>, <start>\) in the captions of b.jpg"):
        match({"a.jpg": "a <unk>", "b.jpg": "<start> a cat <end>"}, read(SAME["clean.csv"]), "p.json")


@pytest.mark.parametrize("read_file", [read_captions, read_predictions])
def test_a_directory_is_refused(tmp_path, read_file):
    with pytest.raises(CutlineError, match=r"is a directory\. Give"):
        read_file(tmp_path)


def test_predictions_that_are_not_utf8_name_no_setting(tmp_path):
    (tmp_path / "p.json").write_bytes('{"a.jpg": "café"}'.encode("cp1252"))
    with pytest.raises(CutlineError, match=r"Save that file as UTF-8.$"):
        read_predictions(tmp_path / "p.json")


def test_ids_and_typed_quotes_stay_text_and_an_empty_caption_is_reported(read):
    found = read('id,caption\n007,"Stop" sign\n007,\n8,NaN\n')
    assert texts(found) == {"007": ['"Stop" sign'], "8": ["NaN"]}
    assert [str(omission).partition(", ")[2] for omission in found.left_out] == ["line 3: the caption is empty"]
    assert texts(read('{"id": 1, "text": NaN}\n{"id": 1, "text": null}\n{"id": 1, "text": "a"}', "a.jsonl")) == {
        "1": ["a"]
    }


def test_one_broken_row_among_many_is_left_out_and_named(read):
    found = read("image,caption\na.jpg a dog\n" + "b.jpg,a cat\n" * 200)
    assert str(found.left_out[0]).endswith("line 2: a separator is missing")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,caption\na.jpg,a\nb.jpg a cat\n", "line 3: a separator is missing"),
        ("image,caption,split\na.jpg,a dog, running,train\n", "line 2 has more cells"),
        ('image,caption\na.jpg,"a dog\nb.jpg,a cat"\n', "line 2: a quote is opened"),
        ("image,caption,split\na.jpg,a,trian\n", "line 2: the split 'trian'"),
        ("image,caption,split\na.jpg,a,train\na.jpg,b,test\n", "line 3: a.jpg is in both"),
        ("image,caption,text\na.jpg,a,b\n", "caption_column"),
        ("a.jpg,0,a dog\nb.jpg,0,a cat\n", "no usual header"),
        ("image,split\na.jpg,train\nb.jpg,val\n", "a split and no caption"),
        ("image,caption\n", "holds no captions"),
        ("image,caption\na.jpg," + "a" * 10_001, "line 2: the caption is over the limit"),
        ("image,caption\na.jpg,café\n".encode("cp1252"), "not UTF-8 .* `encoding`"),
    ],
)
def test_an_unclear_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(CutlineError, match=message):
        read(content)


def test_an_unknown_header_is_never_taken_for_a_caption(read):
    assert texts(read("Bild;Beschreibung\na.jpg;ein Hund\n")) == {"a.jpg": ["ein Hund"]}


def test_encoding_and_columns_can_be_set(read):
    content = "Nr,Bild,Légende\n1,a.jpg,café\n".encode("utf-16")
    assert texts(read(content, encoding="utf-16", image_column="Bild", caption_column="Légende")) == {"a.jpg": ["café"]}


def test_a_file_over_the_limit_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr("cutline.sources.text_files.MAX_FILE_BYTES", 10)
    with pytest.raises(CutlineError, match="over the limit"):
        read(SAME["clean.csv"])


@pytest.mark.parametrize(
    ("name", "photos", "captions"),
    [
        ("coco_captions_val2017.json", 5000, 25_014),
        ("ucm_karpathy_style.json", 2100, 10_500),
        ("flickr8k_chinese.txt", 8091, 40_455),
        ("flickr8k_arabic.txt", 8091, 24_274),
    ],
)
def test_published_files(real_data, name, photos, captions):
    found = read_captions(real_data / "annotations" / name)
    assert len(found.entries) == photos
    assert sum(len(entry.captions) for entry in found.entries.values()) + len(found.left_out) == captions


def test_kaggles_flickr8k_equals_the_official_one(real_data):
    official = texts(read_captions(real_data / "flickr8k/Flickr8k.token.txt"))
    del official["2258277193_586949ec62.jpg.1"]
    assert texts(read_captions(real_data / "annotations/flickr8k_kaggle_captions.txt")) == official
