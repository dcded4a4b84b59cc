"""Captions that are nested inside a record: in a chat, in Label Studio's annotations, or in a list or an object."""

from typing import Any

from cutline.errors import CutlineError

Record = dict[str, Any]
TEXT_KEYS = ("caption", "text", "raw")


def expand_captions(cell: object) -> list[object]:
    """The captions in a cell: one text, an object such as `{"text": [...]}`, or a list of either."""
    captions: list[object] = []
    for item in _to_list(cell):
        keys = [key for key in TEXT_KEYS if key in item] if isinstance(item, dict) else []
        captions += _to_list(item[keys[0]]) if len(keys) == 1 else [item]
    return captions


def flatten_record(record: Any, where: str) -> Any:
    """A chat or a Label Studio task with its image and captions as top-level fields. Any other record is returned."""
    if not isinstance(record, dict):
        return record
    try:
        for key in ("conversations", "messages"):
            if isinstance(record.get(key), list):
                return _flatten_chat(record, record[key], where)
        if isinstance(record.get("data"), dict) and "annotations" in record:
            return _flatten_label_studio_task(record)
    except (KeyError, TypeError, AttributeError) as error:
        raise make_layout_error(where, error) from None
    return record


def make_layout_error(where: str, error: Exception) -> CutlineError:
    reason = f"an item lacks {error}" if isinstance(error, KeyError) else "an item has the wrong type"
    return CutlineError(f"{where} is in no layout that Cutline reads: {reason}. See docs/data.md.")


def _flatten_chat(record: Record, turns: list[Record], where: str) -> Record:
    """The first assistant reply is the caption. A turn has `from` and `value`, or `role` and `content`."""
    replies: list[object] = []
    images: list[object] = []
    for turn in turns:
        role, content = (turn["from"], turn["value"]) if "from" in turn else (turn["role"], turn.get("content"))
        if isinstance(content, list):
            images += filter(None, map(_get_image_name, content))
            content = " ".join(part["text"] for part in content if part.get("text"))
        if role in ("gpt", "assistant"):
            replies.append(content)
    images = _to_list(record.get("images") or record.get("image") or images)
    if len(images) > 1:
        raise CutlineError(f"{where}: the chat has {len(images)} images, and a caption describes one. Remove it.")
    fields = {"caption": replies[0] if replies else None} | record
    return fields | {"image": images[0]} if images else fields


def _get_image_name(content_part: Record) -> object:
    image = content_part.get("image") or content_part.get("image_url") or content_part.get("url")
    return image["url"] if isinstance(image, dict) else image


def _flatten_label_studio_task(task: Record) -> Record:
    fields: Record = {}
    for annotation in (item for item in task["annotations"] if not item.get("was_cancelled")):
        for result in (item for item in annotation["result"] if item["type"] == "textarea"):
            fields.setdefault(result["from_name"], []).extend(result["value"]["text"])
    return {**task["data"], **fields}


def _to_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
