"""The text encoder, against transformers."""

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from transformers import AutoTokenizer, SiglipTextModel

from handful import LimitError, ModelError, Text
from handful.bundle.words import shipped_words
from handful.encoders import text
from handful.encoders.text import TextEncoder, loaded_tower

TEXTS = ["A Straw HAT", "Straßenbahn, ÜBERFÜLLT", "麦わら帽子", "قبعة 👒", " ".join(["word"] * 63)]


def test_tokens_and_vectors_are_those_of_transformers_for_lower_case_text_padded_to_64(settings):
    source = shipped_words().manifest.tower.weights
    hub = {"pretrained_model_name_or_path": source.repository, "revision": source.revision}
    lowered = [each.lower() for each in TEXTS]
    ids = AutoTokenizer.from_pretrained(**hub)(lowered, padding="max_length", max_length=64)["input_ids"]
    assert [loaded_tower(shipped_words(), 1).token_ids(Text(each)) for each in TEXTS] == ids

    with torch.no_grad():
        expected = SiglipTextModel.from_pretrained(**hub)(torch.tensor(ids)).pooler_output
    vectors = [TextEncoder(shipped_words(), settings).vector(Text(each)) for each in TEXTS]
    np.testing.assert_allclose(vectors, torch.nn.functional.normalize(expected), atol=1e-5)


def test_the_name_of_a_special_token_is_plain_text():
    ids = loaded_tower(shipped_words(), 1).token_ids(Text("a <eos> hat"))
    assert ids.count(1) == 1
    assert ids[ids.index(1) + 1] == 0


def test_words_that_the_tower_would_cut_short_are_refused(settings):
    with pytest.raises(LimitError, match=r"the text 'word word.*\.\.\.' is too long: it makes 65 tokens.*reads 64"):
        TextEncoder(shipped_words(), settings).vector(Text(" ".join(["word"] * 64)))


def test_without_the_hub_the_first_word_says_what_to_fetch_and_a_later_one_works(settings, monkeypatch, tmp_path):
    encoder = TextEncoder(shipped_words(), settings)
    with monkeypatch.context() as patch:
        patch.setattr(text, "_towers", {})
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        patch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(ModelError, match=r"cannot download the tokenizer of google/.*hf download.*tokenizer\.json"):
            encoder.vector(Text("a first word"))
    assert np.linalg.norm(encoder.vector(Text("a first word"))) == pytest.approx(1)
