"""Folders in the forms that people's tools write. Photo `pN.jpg` belongs with "Thing N."."""

import io
import json
import re

import openpyxl
import pandas as pd
import pytest
from helpers import configure, picture, run_stages, save_pictures

from cutline.errors import CutlineError
from cutline.photos.table import Photos
from cutline.scoring.predictions import match
from cutline.sources.caption_files import read_captions
from cutline.sources.datasets import Custom
from cutline.sources.evaluation_set import read_evaluation_set
from cutline.sources.prepare import prepare

NUMBERS = range(8)
NAMES = [f"p{n}.jpg" for n in NUMBERS]
RIGHT = {f"p{n}.jpg": [f"Thing {n}."] for n in NUMBERS}
SPLITS = ["test", "test", "val", "val", "train", "train", "train", "train"]


def table(header, row, **odd_rows):
    return "\n".join([header, *(odd_rows.get(f"p{n}", row).format(n=n, split=SPLITS[n]) for n in NUMBERS)])


def each(template):
    """One record a photo, with its number in the place of `N`."""
    return [json.loads(json.dumps(template).replace("N", str(n))) for n in NUMBERS]


def beside(suffix, text):
    return {f"p{n}{suffix}": text.replace("N", str(n)) for n in NUMBERS}


def workbook(merged_ranges=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for merged_range in merged_ranges:
            sheet.merge_cells(merged_range)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def coco(ids=NUMBERS, more=()):
    images = [{"id": id, "file_name": name} for id, name in zip(ids, NAMES, strict=True)]
    return {"images": images, "annotations": [*each({"image_id": "N", "caption": "Thing N."}), *more]}


def studio(url):
    result = {"from_name": "caption", "type": "textarea", "value": {"text": ["Thing N."]}}
    cancelled = {"was_cancelled": True, "result": [result | {"value": {"text": ["draft"]}}]}
    return each({"id": "N", "data": {"captioning": url}, "annotations": [cancelled, {"result": [result]}]})


ROWS = each(["pN.jpg", "Thing N."])
TURNS = [{"from": who, "value": text} for who, text in [("human", "<image>"), ("gpt", "Thing N."), ("gpt", "Yes.")]]
TEXTCAPS = {"image_id": "pN", "image_path": "pN.jpg", "caption_str": "Thing N.", "reference_strs": ["Thing N."]}
MESSAGES = [{"role": turn["from"].replace("gpt", "assistant"), "content": turn["value"]} for turn in TURNS]
MULTIPART_MESSAGES = [
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "pN.jpg"}}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Thing N."}]},
]
READ = {
    "json in txt": beside(".txt", '{\n  "caption": "Thing N.",\n  "colours": [\n    "red"\n  ]\n}'),
    "fenced json in txt": beside(".txt", '```json\n["Thing N."]\n```\n'),
    "special tokens": beside(".txt", "</s><s>Thing N.</s><pad><pad>"),
    "html": {"c.csv": table("Image,Description", "p{n}.jpg,<p>Th<b>ing</b></p><ul><li>{n}&#46;</li></ul>")},
    "label studio csv": {"c.csv": table("image,caption", 'p{n}.jpg,"{{""text"": [""Thing {n}.""]}}"')},
    "label studio json-min": {"c.json": each({"image": "pN.jpg", "caption": {"text": ["Thing N."]}})},
    "shop export": {
        "c.csv": table("Handle,Image Src,Image Alt Text", "mat,https://example.com/p{n}.jpg,Thing {n}.\nmat,,")
    },
    "blank record": {"c.json": [{"image": None, "caption": ""}, *each({"image": "pN.jpg", "caption": "Thing N."})]},
    **{f"bare ids, {gap!r}": {"c.txt": table("", f"p{{n}}{gap}Thing {{n}}.")} for gap in ("\t ", ",", " ")},
    "bare ids, unknown header": {"c.csv": table("Bild;Titel", "p{n};Thing {n}.")},
    "kohya metadata": {"c.json": {f"p{n}": {"caption": f"Thing {n}.", "tags": "a, b"} for n in NUMBERS}},
    "chat": {"c.json": each({"messages": MESSAGES, "images": ["pN.jpg"]})},
    "multipart chat": {"c.json": each({"messages": MULTIPART_MESSAGES})},
    "chat in parquet": {"c.parquet": pd.DataFrame(each({"messages": MESSAGES, "images": ["pN.jpg"]})).to_parquet()},
    "parallel directory": {f"captions/{name}": text for name, text in beside(".txt", "Thing N.").items()},
    "addresses": {"c.csv": table("id,url,caption", "{n},https://example.com/a/p{n}.jpg?w=9,Thing {n}.")},
    "ids and dead addresses": {"c.csv": table("id,url,caption", "p{n},https://example.com/x{n}.jpg,Thing {n}.")},
    "notes": {"c.csv": table("image,caption,notes", "p{n}.jpg,Thing {n}.,", p0="p0.jpg,Thing 0.,blurred")},
    "caption and description": {"c.csv": table("image,description,caption", "p{n}.jpg,Long,Thing {n}.")},
    "half emoji": {
        "metadata.jsonl": "\n".join(map(json.dumps, each({"file_name": "pN.jpg", "text": "Thing N. \ud83d"})))
    },
    "label studio": {"export.json": studio("/data/upload/1/0a1b2c3N-pN.jpg")},
    "label studio, local": {"export.json": studio("/data/local-files/?d=my%20photos/pN.jpg")},
    "llava": {"chat.json": each({"id": "N", "image": "pN.jpg", "conversations": TURNS})},
    "textcaps": {"train.json": {"dataset_name": "textcaps", "data": each(TEXTCAPS)}},
    "kohya": beside(".caption", "Thing N.\n"),
    "img2dataset": beside(".txt", "Thing N.") | beside(".json", '{"caption": "Thing N."}') | {"00000_stats.json": {}},
    "json beside": beside(".json", '{"caption": "Thing N.", "key": "N"}'),
    "json beside a table": beside(".json", '{"shapes": []}') | {"c.csv": table("image,caption", "p{n}.jpg,Thing {n}.")},
    "workbook": {"c.xlsx": workbook(About=[["Mine"]], Photos=[["My photos"], [], ["Image", "Caption"], *ROWS])},
    "workbook and its export": {"c.xlsx": workbook(A=ROWS), "c.csv": table("image,caption", "p{n}.jpg,Thing {n}.")},
    "workbook without a header": {"c.xlsx": workbook(Photos=ROWS)},
}
TWO_TEXTS = {"c.csv": table("image,text,description", "p{n}.jpg,STOP,Thing {n}.")}
TWO_SHEETS = {"c.xlsx": workbook(Old=[["image", "caption"], ["p0.jpg", "x"]], New=[["image", "caption"], *ROWS])}
TWO_KINDS = beside(".txt", "tag, tag") | beside(".caption", "Thing N.")
TWO_PHOTOS = {"c.csv": table("file,image,caption", "p0.jpg,p{n}.jpg,Thing {n}.")}
TWO_DIRECTORIES = {
    f"{language}/p{n}.txt": text.format(n)
    for language, text in [("en", "Thing {}."), ("de", "Ding {}.")]
    for n in NUMBERS
}
UNUSUAL_FIELD = beside(".txt", '{"prompt": "Thing N."}')
UNUSUAL_NESTED_FIELD = {"c.json": {f"p{n}": {"tags": f"Thing {n}."} for n in NUMBERS}}
UNUSUAL_COLUMNS = {"c.csv": table("Handle,Foto,Title", "mat,p{n}.jpg,Thing {n}.\nmat,,")}
TWO_LINES = beside(".txt", "Thing\nN.")
BOUNDING_BOXES = {f"labels/p{n}.txt": "0 0.5 0.5 0.2 0.2" for n in NUMBERS}
STOP = [
    (TWO_DIRECTORIES, r'datasets.custom.captions to "de/\*.txt" or "en/\*.txt"'),
    (UNUSUAL_FIELD, r"p0.txt holds JSON .*caption_column"),
    (UNUSUAL_NESTED_FIELD, r"c.json: .* `caption_column`"),
    (UNUSUAL_COLUMNS, r"c.csv: .* `image_column` and `caption_column`"),
    (TWO_LINES, r"p0.txt could be one caption or several.*caption_per"),
    (BOUNDING_BOXES, r"p0.txt holds bounding boxes"),
    (beside(".txt", '{\n"caption": "Thing'), r"p0.txt, line 2: not valid JSON"),
    ({"c.csv": 'image,caption\np0.jpg,"{""text"": ["'}, r"line 2: the caption starts as JSON"),
    ({"c.csv": "image,caption\np0.jpg,x\n,y"}, r"line 3 names no photo"),
    ({"c.json": each({"messages": MESSAGES, "images": NAMES[:2]})}, r"item 1: the chat has 2 images"),
    (TWO_TEXTS, r"c.csv: .* text, description.* `caption_column`"),
    (TWO_SHEETS, r"c.xlsx: .* Old, New.* `sheet`"),
    (TWO_KINDS, r"p0.txt, p0.caption.* datasets.custom.captions"),
    (TWO_PHOTOS, r"c.csv: .* file, image.* `image_column`"),
    ({"c.csv": table("image,caption,a,b", "p{n}.jpg,x,{split},train")}, r"c.csv: .* a, b.* `split_column`"),
    ({"c.csv": table("image,caption,notes", "p{n}.jpg,x", p0="p0.jpg,A dog, running")}, "line 2: 'running' could be"),
    ({"c.csv": table("image,caption,notes", "p{n}.jpg,x", p0="p0.jpg,A dog,running")}, "line 2: 'running' could be"),
    ({"c.csv": table("image,caption,notes", "p{n}.jpg,x,", p0="p0.jpg,A dog, running")}, "line 2: 'running' could be"),
    ({"c.csv": table("image,caption,notes", "p{n}.jpg,x,y", p0="p0.jpg,A dog, running,")}, "line 2: 'running' could"),
    ({"c.csv": table("", "p{n}.jpg,x,{split}", p1="p1.jpg,x,")}, "line 2 has more than two columns"),
    ({"c.csv": table("", "p{n}.jpg,x", p1="p1.jpg,x,test")}, "line 3 has more than two columns"),
    ({"c.json": coco([0, 1, 2, 3, 4, 5, 6, 0])}, r"c.json, image 8: p0.jpg and p7.jpg both have the id 0"),
    ({"c.json": '{"p0.jpg": "A cat.", "p0.jpg": "A dog."}'}, r"c.json.* the key 'p0.jpg' stands twice"),
    ({"c.json": "[" * 100_000 + "]" * 100_000}, r"c.json, line 1: the JSON is nested too deeply"),
    ({"c.xlsx": "image,caption"}, r"c.xlsx is not a workbook"),
    ({"c.ods": "?"}, r"c.ods. Save it as .xlsx"),
]


@pytest.fixture
def folder(tmp_path):
    def folder(files, photos=NAMES):
        save_pictures(tmp_path, photos)
        for name, content in files.items():
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return folder


def captions(root, **settings):
    return {entry.name: entry.captions for entry in Custom(**settings).read(root).entries.values()}


def splits(root):
    return [entry.split for entry in sorted(prepare(Custom(), root, None).entries, key=lambda entry: entry.name[-6:])]


@pytest.mark.parametrize("case", READ)
def test_each_photo_gets_its_caption_once(folder, case):
    assert captions(folder(READ[case])) == RIGHT


@pytest.mark.parametrize(("files", "message"), STOP)
def test_two_readings_stop_the_run(folder, files, message):
    with pytest.raises(CutlineError, match=message):
        captions(folder(files))


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        (TWO_TEXTS, {"caption_column": "description"}),
        (TWO_DIRECTORIES, {"captions": "en/*.txt"}),
        (UNUSUAL_FIELD, {"caption_column": "prompt"}),
        (UNUSUAL_NESTED_FIELD, {"caption_column": "tags"}),
        (UNUSUAL_COLUMNS, {"image_column": "Foto", "caption_column": "Title"}),
        (TWO_LINES, {"caption_per": "file"}),
        (BOUNDING_BOXES | READ["notes"], {"captions": "c.csv"}),
        (TWO_SHEETS, {"sheet": "New"}),
        (TWO_KINDS, {"captions": "*.caption"}),
        (TWO_PHOTOS, {"image_column": "image"}),
    ],
)
def test_the_setting_that_an_error_names_settles_it(folder, files, settings):
    assert captions(folder(files), **settings) == RIGHT


def test_quotes_settle_a_comma(folder):
    text = table("image,caption,notes", "p{n}.jpg,x", p0='p0.jpg,"A dog, running"', p1='p1.jpg,"A cat", blurred')
    assert [*captions(folder({"c.csv": text})).values()][:2] == [["A dog, running"], ["A cat"]]


def test_a_row_number_is_not_taken_for_a_photo(folder):
    text = "id,image_url,caption\n" + "".join(f"{7 - n},{n}.jpg,Thing {n}.\n" for n in NUMBERS)
    assert captions(folder({"c.csv": text}, [name[1:] for name in NAMES])) == {k[1:]: v for k, v in RIGHT.items()}


@pytest.mark.parametrize("line", ["From IMG_1.jpg in May.", "From IMG_1.jpg, in May."])
def test_a_cell_of_two_lines_is_one_caption(folder, line):
    found = captions(folder({"c.csv": table("image,caption", f'p{{n}}.jpg,"Thing {{n}}.\n{line}"')}))
    assert found == {name: [f"{text} {line}"] for name, (text,) in RIGHT.items()}


@pytest.mark.parametrize(
    ("files", "note"),
    [
        (
            {"c.csv": table("image,caption_1,caption_2", "p{n}.jpg,Thing {n}.,", p1="p1.jpg,Thing 1.,#N/A")},
            "line 3: #N/A is a spreadsheet's error",
        ),
        ({"c.csv": table("image,caption,is_rejected\np0.jpg,x,True", "p{n}.jpg,Thing {n}.,False")}, "2: is_rejected"),
        ({"c.xlsx": workbook(A=[["image", "caption"], ["p0.jpg", "#REF!"], *ROWS])}, "line 2: #REF! is a"),
        (
            {
                "c.json": coco(
                    more=[{"image_id": 0, "caption": "x", f"is_{f}": True} for f in ("rejected", "precanned")]
                )
            },
            "annotation 9: is_rejected is set",
        ),
    ],
)
def test_what_is_no_caption_is_left_out_and_listed(folder, files, note):
    assert captions(root := folder(files)) == RIGHT
    assert note in str(Custom().read(root).left_out[0])


def test_a_split_column_is_known_by_its_values(folder):
    assert splits(folder({"c.csv": table("image,caption,data_split", "p{n}.jpg,x,{split}")})) == SPLITS


def test_folders_give_the_splits(folder):
    stems = [f"{split}/p{n}" for n, split in enumerate(SPLITS)]
    assert splits(folder({f"{stem}.txt": "x" for stem in stems}, [f"{stem}.jpg" for stem in stems])) == SPLITS


def test_a_folder_of_trains_is_no_split(folder):
    stems = [f"{'train' if n % 2 else 'bus'}/p{n}" for n in NUMBERS]
    assert {*splits(folder({f"{stem}.txt": "x" for stem in stems}, [f"{stem}.jpg" for stem in stems]))} == {*SPLITS}


@pytest.mark.parametrize(
    ("names", "photos"),
    [
        (["cats/p0.jpg", "dogs/p0.jpg"], ["p0.jpg"]),
        (["cats/p0.jpg", *NAMES[1:]], NAMES),
        (["cats/p0.jpg"], ["p0.jpg", "cats/p1.jpg"]),
    ],
)
def test_a_missing_photos_caption_never_goes_to_a_namesake(folder, names, photos):
    assert [*captions(folder({"c.csv": "".join(f"{name},x\n" for name in names)}, photos))] == names


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Soft patches of\ncolour run together while the\nedges stay dark.", 1),
        ("A man looks at the\nEiffel Tower", 1),
        ("A dog runs. It is wet", 1),
        ("A dog runs.\nA dog plays.", 2),
        ("A dog in St. Louis.\n\na dog plays .", 2),
        ("一只狗在跑。\n一只狗在玩。", 2),
    ],
)
def test_whole_sentences_and_one_wrapped_sentence_need_no_setting(folder, text, count):
    (found,) = captions(folder({"p0.txt": text}, NAMES[:1])).values()
    assert (len(found), " ".join(found)) == (count, " ".join(text.split()))


@pytest.mark.parametrize(
    ("text", "line_count", "paragraph_count"),
    [
        ("A grid. It is seen from above.\n\nThe light is flat.", 2, 2),
        ("grid\nsquares\nflat colour", 3, 1),
        ("A dog runs over the\ngrass.\n\nA dog plays.", 3, 2),
        ("A man rides a horse\na man on a horse.", 2, 1),
    ],
)
def test_other_lines_need_caption_per(folder, text, line_count, paragraph_count):
    root = folder({"p0.txt": text}, NAMES[:1])
    with pytest.raises(CutlineError, match="caption_per to line, paragraph or file"):
        captions(root)
    for unit, count in [("line", line_count), ("paragraph", paragraph_count), ("file", 1)]:
        (found,) = captions(root, caption_per=unit).values()
        assert (len(found), " ".join(found)) == (count, " ".join(text.split()))


@pytest.mark.parametrize(
    "files",
    [
        {"p0.txt": "Café.", "p1.txt": "Café.".encode("cp1252")},
        {"p0.txt": "Cafe.", "p1.txt": "Café.".encode("utf-16")},
        {"train.csv": "p0.jpg,Café.", "val.csv": "p1.jpg,Café.".encode("cp1252")},
        {"c.csv": "p0.jpg,Café.\n".encode() + "p1.jpg,Café.".encode("cp1252")},
    ],
)
def test_mixed_encodings_name_the_file_and_no_setting(folder, files):
    with pytest.raises(CutlineError, match=rf"{[*files][-1]}, line \d is not UTF-8.* save that file as UTF-8") as error:
        captions(folder(files))
    assert "`encoding`" not in str(error.value)


def test_encoding_is_suggested_and_accepted_only_if_it_garbles_nothing(folder):
    root = folder({"p0.txt": "Tea.", "p1.txt": "Café.".encode("cp1252")})
    with pytest.raises(CutlineError, match="set `encoding`"):
        captions(root)
    assert captions(root, encoding="cp1252") == {"p0.jpg": ["Tea."], "p1.jpg": ["Café."]}
    with pytest.raises(CutlineError, match=r"p2.txt is UTF-8 text, and `encoding` is cp1252"):
        captions(folder({"p2.txt": "Café."}), encoding="cp1252")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("special tokens", "special tokens removed: 8."),
        ("html", "converted from HTML: 8."),
        ("shop export", "neither an image nor a caption: 8."),
        ("json in txt", "read as JSON: 8."),
    ],
)
def test_adjustments_are_counted(folder, capsys, case, message):
    prepare(Custom(), folder(READ[case]), None)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["https://example.com/files/p{n}.jpg?v=1", "D:\\shoot\\p{n}.jpg", "/mnt/a/p{n}"])
def test_unique_file_names_match_in_any_directory(folder, name):
    root = folder({"c.csv": table("image,caption", name + ",Thing {n}.")}, [f"images/{name}" for name in NAMES])
    assert captions(root) == {f"images/{name}": texts for name, texts in RIGHT.items()}
    assert re.search("matched by file name.*: 8", Custom().read(root).format_adjustments()[0])


@pytest.mark.parametrize(
    ("names", "images"),
    [
        (["/a/cats/p0.jpg", "/a/dogs/p0.jpg"], ["images/p0.jpg"]),
        (["/a/files/p0.jpg"], ["cats/p0.jpg", "cats/p1.jpg", "dogs/p1.jpg"]),
        (["/a/train/p0.jpg"], ["test/p0.jpg"]),
        (["/a/cats/p0.jpg"], ["dogs/p0.jpg", "cats/p1.jpg"]),
        (["/a/cats/p0.jpg", "/a/dogs/p1.jpg"], ["dogs/p0.jpg", "dogs/p1.jpg"]),
    ],
)
def test_file_names_alone_do_not_match_if_directories_are_significant(folder, names, images):
    assert names[0] in captions(folder({"c.csv": "".join(f"{name},x\n" for name in names)}, images))


def test_repeated_stems_pair_only_within_parallel_directories(folder):
    images = ["train/images/1.jpg", "val/images/1.jpg", "val/images/2.jpg"]
    root = folder({"train/texts/1.txt": "A", "val/texts/1.txt": "B", "train/texts/2.txt": "C"}, images)
    assert captions(root) == {images[0]: ["A"], images[1]: ["B"]}
    assert [omission.name for omission in Custom().read(root).left_out] == ["train/texts/2.txt", images[2]]


def test_a_text_that_fits_two_images_stops_the_run(folder):
    root = folder({"texts/1.txt": "A", "texts/2.txt": "B"}, ["cats/1.jpg", "dogs/1.jpg", "dogs/2.jpg"])
    with pytest.raises(CutlineError, match=r"texts/1.txt could be the caption of cats/1.jpg, dogs/1.jpg"):
        captions(root)


def test_unsupported_images_and_unpaired_captions_are_listed_and_masks_are_counted(folder):
    files = READ["kohya"] | {"logo.svg": "<svg/>", "logo.caption": "A logo.", "deleted.caption": "A cat."}
    found = Custom().read(folder(files, [*NAMES, "p0-masklabel.png"]))
    assert [(omission.kind, omission.name) for omission in found.left_out] == [
        ("caption", "deleted.caption"),
        ("caption", "logo.caption"),
        ("image", "logo.svg"),
    ]
    assert found.format_adjustments() == ["Masks skipped: 1."]


def test_a_table_can_name_an_unsupported_image(folder):
    root = folder({"c.csv": "image,caption\np0,x\nlogo,y", "p0.psd": "?", "art/logo.svg": "<svg/>"}, NAMES[:1])
    assert [*captions(root)] == ["p0.jpg", "art/logo.svg"]
    assert [omission.name for omission in Custom().read(root).left_out] == ["p0.psd"]


def test_merged_cells_apply_to_every_row_that_they_span(folder):
    rows = [["Title"], ["image", "caption"], ["p0.jpg", "A"], [None, "B"], [], ["p1.jpg", "C"], ["p2.jpg"]]
    root = folder({"c.xlsx": workbook(["A1:B1", "A3:A5", "B6:B7"], Sheet=rows)})
    assert captions(root) == {"p0.jpg": ["A", "B"], "p1.jpg": ["C"], "p2.jpg": ["C"]}
    assert not [omission for omission in Custom().read(root).left_out if omission.kind == "caption"]


@pytest.mark.parametrize("path_template", ["{}.png", "same.png", ""])
def test_ids_of_embedded_images_do_not_depend_on_the_extraction_directory(tmp_path, path_template):
    rows = []
    for n in range(3):
        picture(n).save(buffer := io.BytesIO(), "PNG")
        image = {"bytes": buffer.getvalue(), "path": path_template.format(n)}
        rows.append({"image_id": f"id{n}", "image": image, "text": f"Thing {n}."})
    (root := tmp_path / "data").mkdir()
    pd.DataFrame(rows).to_parquet(root / "test-00000-of-00001.parquet")
    references = read_captions(root / "test-00000-of-00001.parquet")
    entries = read_evaluation_set(Custom(), root, None, None, tmp_path / "scratch").entries
    assert {entry.id for entry in entries} == {*references.entries}
    predictions = [{entry.id: entry.captions[0] for entry in entries}]
    if path_template != "same.png":
        predictions.append({(path_template or "id{}").format(n): f"Thing {n}." for n in range(3)})
    for captions_by_id in predictions:
        system = match(captions_by_id, references, "predictions.json")
        assert [[caption] for caption in system.captions] == system.references


def test_prepare_prints_what_it_decided(folder, capsys):
    prepare(Custom(), folder({"c.csv": table("photo,text,part", "p{n}.jpg,Thing {n}.,{split}")}), None)
    said = capsys.readouterr().err
    assert "c.csv: photos from the column 'photo', captions from 'text', splits from 'part'." in said
    assert sum(f"{name}: {text}" in said for name, (text,) in RIGHT.items()) == 3


def test_pictures_embedded_in_parquet_reach_the_later_stages(tmp_path, monkeypatch):
    (data := tmp_path / "hub/data").mkdir(parents=True)
    shards = {"train-00000-of-00002": [0, 1, 2], "train-00001-of-00002": [3, 4], "validation-00000-of-00001": [4, 5, 6]}
    contents = {}
    for shard, numbers in shards.items():
        for n in numbers:
            picture(n).save(buffer := io.BytesIO(), "PNG")
            contents[f"Thing {n}."] = buffer.getvalue()
        texts = [f"Thing {n}." for n in numbers]
        rows = [{"filename": "a.png", "image": {"bytes": contents[t], "path": "../a.png"}, "text": t} for t in texts]
        pd.DataFrame(rows).to_parquet(data / f"{shard}.parquet")
    project = run_stages(configure(tmp_path / "project", "dataset=custom", f"data_dir={data.parent}"), last="features")
    monkeypatch.chdir(project)
    photos = Photos.read(project / "data/images.parquet", str(data.parent))
    texts = pd.read_parquet("data/captions.parquet").set_index("image_id").text
    assert photos.splits == ["train"] * 4 + ["val"] * 3
    assert all(path.startswith("data/embedded/") for path in photos.paths)
    assert [(project / path).read_bytes() for path in photos.paths] == [contents[texts[id]] for id in photos.ids]
