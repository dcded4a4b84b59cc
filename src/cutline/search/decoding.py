"""The settings of decoding. Their defaults stand here and nowhere else."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cutline.settings import Count, Positive, Settings, Size, Weight

Width = Annotated[Size, Field(le=1000)]


class SearchSettings(Settings):
    length_exponent: Annotated[Weight, Field(le=10)] = 0.7
    block_ngrams: Count = 0
    candidates: Width = 1
    rerank: bool = False
    sample: bool = False
    temperature: Annotated[Positive, Field(ge=0.01)] = 1.0
    top_k: Count = 0
    top_p: Annotated[Positive, Field(le=1)] = 0.9


class Decoding(SearchSettings):
    beam_size: Width = 3
    seed: Count = 0
    min_words: Count = 0
    max_words: Size | None = None

    @model_validator(mode="after")
    def _words_fit(self) -> Self:
        if self.max_words and self.min_words > self.max_words:
            raise ValueError(f"min_words ({self.min_words}) is more than max_words ({self.max_words})")
        return self

    @property
    def name(self) -> str:
        search = "sample" if self.sample else "greedy" if self.beam_size == 1 else f"beam{self.beam_size}"
        return f"{search}-clip" if self.rerank else search


class DecodeSettings(SearchSettings):
    """The `decode` section of params.yaml."""

    beam_sizes: Annotated[list[Width], Field(min_length=1)]

    def carried(self) -> dict[str, Any]:
        """What a finished model decodes with: the default beam if that is scored, and else the widest that is."""
        size = usual if (usual := Decoding().beam_size) in self.beam_sizes else max(self.beam_sizes)
        return {"beam_size": size} | self.model_dump(exclude={"beam_sizes", "candidates", "rerank", "sample"})

    def decodings(self, seed: int) -> list[Decoding]:
        shared = self.model_dump(exclude={"beam_sizes", "rerank", "sample"})
        shared["seed"] = seed
        sizes = sorted(set(self.beam_sizes))
        return [
            *(Decoding(**shared, beam_size=size) for size in sizes),
            *(Decoding(**shared, beam_size=size, rerank=True) for size in sizes if self.rerank and size > 1),
            *([Decoding(**shared, sample=True)] if self.sample else []),
        ]
