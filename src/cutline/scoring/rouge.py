"""ROUGE-L (Lin, 2004), as the COCO caption challenge defines it."""

from collections.abc import Sequence

from cutline.scoring.ngrams import Tokens

BETA = 1.2


def rouge_l(caption: Tokens, references: Sequence[Tokens]) -> float:
    # The longest common subsequence, with one bit for each word of the caption (Hyyrö, 2004).
    places: dict[str, int] = {}
    for index, word in enumerate(caption):
        places[word] = places.get(word, 0) | 1 << index
    ones = (1 << len(caption)) - 1
    precision = recall = 0.0
    for reference in references:
        row = ones
        for word in reference:
            if matched := row & places.get(word, 0):
                row = ((row + matched) | (row - matched)) & ones
        if common := len(caption) - row.bit_count():
            precision, recall = max(precision, common / len(caption)), max(recall, common / len(reference))
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if precision else 0.0
