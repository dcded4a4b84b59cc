"""The fields of a request and of an answer, from which the OpenAPI description is made."""

from typing import Annotated

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

Width = Annotated[int, Field(ge=1, le=32)]  # One request must not hold up all others for minutes.


class Upload(BaseModel):
    """A decoding option that is left out takes the model's own value."""

    model_config = ConfigDict(extra="forbid")

    image: UploadFile = Field(description="The photo, as a file.")
    prompt: str | None = Field(None, description="What to ask a pretrained model.")
    min_words: int | None = Field(None, description="End no caption sooner.")
    max_words: int | None = Field(None, description="Shorten a caption that is longer.")
    beam_size: Width | None = Field(None, description="From 1, which is greedy, to 32.")
    candidates: Width | None = Field(None, description="Captions to return, up to 32.")
    length_exponent: float | None = Field(None, description="Higher favours longer captions.")
    block_ngrams: int | None = Field(None, description="Never repeat a run of this many tokens.")
    sample: bool | None = Field(None, description="Sample in place of beam search.")
    temperature: float | None = Field(None, description="For sampling.")
    top_k: int | None = Field(None, description="For sampling; 0 is all tokens.")
    top_p: float | None = Field(None, description="For sampling.")
    seed: int | None = Field(None, description="For sampling.")
    attention: bool = Field(False, description="Also return where the model looked.")
    preview: bool = Field(False, description="Also return a small copy of the photo.")


class Candidate(BaseModel):
    caption: str
    log_probability: float
    confidence: float
    truncated: bool


class Answer(BaseModel):
    image: str = Field(description="The name of the uploaded file.")
    caption: str = Field(description="The best caption.")
    log_probability: float = Field(description="The model's own, in nats.")
    confidence: float = Field(description="From 0 to 1. Review the lowest first.")
    truncated: bool = Field(description="Whether generation reached the token limit.")
    candidates: list[Candidate] | None = Field(None, description="Where more than one was asked for, best first.")
    words: list[str] | None = Field(None, description="With attention: the caption's words.")
    attention: list[list[list[float]]] | None = Field(None, description="For each word, a grid over the photo.")
    pooled: list[float] | None = Field(None, description="For each word, the share on a pooled vector beside the grid.")
    preview: str | None = Field(None, description="With preview: an upright JPEG of up to 640 pixels, in base64.")


class Problem(BaseModel):
    detail: str


class About(BaseModel):
    prompt: str | None = Field(description="The model's own prompt; null where it takes no other.")
    beam_size: int = Field(description="The model's own.")
    maps_from: str | None = Field(description="attention or gradient; null where there are no maps.")
