"""The metrics' names, which a table can have without importing the metrics."""

LOWER_IS_BETTER = ("CHAIRs", "CHAIRi")
ORDER = (
    *("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "SPICE", "CLIPScore", "RefCLIPScore"),
    *LOWER_IS_BETTER,
)
# Every score lies between 0 and its maximum. RefCLIPScore is the harmonic mean of CLIPScore and a cosine.
MAX_SCORES = dict.fromkeys(ORDER, 1.0) | {"CIDEr": 10.0, "CLIPScore": 2.5, "RefCLIPScore": 2 / (1 / 2.5 + 1)}
