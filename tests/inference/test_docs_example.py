import re
import sys
from unittest.mock import MagicMock

from helpers import ROOT, picture
from PIL import ExifTags, Image


def test_the_transformers_example_applies_exif_orientation(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/smolvlm.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", transformers := MagicMock())
    (tmp_path / "OUT").mkdir()
    (tmp_path / "OUT/prompt.txt").write_text("Write alt text.")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture(size=(48, 32)).save("photo.jpg", exif=exif)
    exec(example, {})
    (image,) = transformers.AutoProcessor.from_pretrained.return_value.call_args.kwargs["images"]
    assert image.size == (32, 48)
