import shutil

import pytest
import torch
from helpers import DECODERS, configure, cpu, run_stages, small_decoder, vocabulary_of
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from cutline.models.folder import Model
from cutline.models.word_vectors import resized, start_from_clip


def cosines(vectors):
    return F.normalize(vectors) @ F.normalize(vectors).T


@given(st.integers(2, 12), st.integers(1, 6), st.integers(6, 40), st.integers(0, 99))
def test_vectors_that_fit_the_width_keep_their_angles(words, rank, width, seed):
    torch.manual_seed(seed)
    vectors = torch.randn(words, rank) @ torch.randn(rank, 20) + torch.randn(20)
    found = resized(vectors, width, seed)
    torch.testing.assert_close(found.square().mean(1), torch.ones(words), atol=1e-3, rtol=0)
    torch.testing.assert_close(cosines(found), cosines(vectors - vectors.mean(0)), atol=1e-3, rtol=0)


def test_a_single_word_gets_a_finite_vector():
    assert resized(torch.ones(1, 20), 8, 0).isfinite().all()


@pytest.mark.parametrize("name", DECODERS)
def test_like_words_start_near_each_other(real_data, name):
    decoder = small_decoder(name)
    special = decoder.word_table[:4].clone()
    start_from_clip(decoder, vocabulary_of("dog puppy car truck sea ocean man guy"), cpu(), 0)
    assert cosines(decoder.word_table[4:]).fill_diagonal_(-1).argmax(1).tolist() == [1, 0, 3, 2, 5, 4, 7, 6]
    assert torch.equal(decoder.word_table[:4], special)


def test_the_train_stage_starts_from_them(real_data, project, tmp_path):
    folder = configure(shutil.copytree(project, tmp_path / "copy"), "train.word_vectors=true", "train.epochs=0")
    model = Model.load(run_stages(folder, "train", "train") / "data/trained")
    trained = model.decoder.word_table.clone()
    start_from_clip(model.decoder, model.tokenizer, cpu(), 0)
    torch.testing.assert_close(cosines(trained), cosines(model.decoder.word_table))
