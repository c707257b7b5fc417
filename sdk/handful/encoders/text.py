"""From words to unit vectors in the image encoder's space. Nothing is downloaded or loaded before the first word."""

import hashlib
import threading

import numpy as np

from handful.bundle.weights import fetch_weights, mapped_tensors
from handful.bundle.words import TOWER_FILE, WordsBundle
from handful.core.errors import LimitError
from handful.core.settings import Settings
from handful.encoders.cache import FeatureCache
from handful.features.rows import unit
from handful.inputs.text import Text, TextSource, shortened
from handful.onnx.graph import Graph


class TextEncoder:
    """Thread-safe. It runs on the CPU, in float32."""

    def __init__(self, words: WordsBundle, settings: Settings, *, disk_cache: bool = False) -> None:
        self.tower = tower = words.manifest.tower
        self.fingerprint = hashlib.sha256(f"{tower.weights.sha256} {tower.tokenizer.sha256}".encode()).hexdigest()[:32]
        """Names all that decides the vector of given words. Stored classifiers hold it."""
        self._words, self._threads = words, settings.threads
        self._cache = FeatureCache(settings, on_disk=disk_cache)

    def vector_of(self, source: TextSource) -> np.ndarray:
        """A classifier's file has it already, so using one loads no text encoder."""
        row, outputs = source.features, (self.tower.output,)
        record = row.embedder if row and source.encoder == self.fingerprint else None
        is_saved = record and record.has(outputs) and row and row.fits(record.outputs)
        return row.select(outputs).values() if row and is_saved else self.vector(source.text)

    def vector(self, text: Text) -> np.ndarray:
        """The words are read as they are: on the validation sets, "this is a photo of ..." adds nothing."""
        with self._cache.turn(key := f"{self.fingerprint} {text.key}".encode()):
            if (vector := self._cache.get(key)) is None:
                vector = unit(loaded_tower(self._words, self._threads).run(text)).tobytes()
                self._cache.put(key, vector)
        return np.frombuffer(vector, np.float32)


class LoadedTower:
    """Its weights stay in the hub's file, which is mapped. So only the used rows of the token table take memory."""

    def __init__(self, words: WordsBundle, threads: int) -> None:
        from tokenizers import Tokenizer

        self._tower = tower = words.manifest.tower
        self._tokenizer = Tokenizer.from_buffer(fetch_weights(tower.tokenizer, "the tokenizer of").read_bytes())
        self._tokenizer.enable_padding(length=tower.tokens)
        self._tokenizer.encode_special_tokens = True  # "<eos>" in a name is text like any other.
        self._tensors = mapped_tensors(fetch_weights(tower.weights, "the text encoder of"), tower.weights.tensors)
        self._graph = Graph(words.file(TOWER_FILE), "cpu", threads=threads, fixed_shapes=False, small_only=True)

    def token_ids(self, text: Text) -> list[int]:
        ids = self._tokenizer.encode(text.key).ids
        if len(ids) > self._tower.tokens:
            raise LimitError(
                f"the text {shortened(text.words)} is too long: it makes {len(ids)} tokens, and the text encoder reads"
                f" {self._tower.tokens}, or about 40 English words"
            )
        return ids

    def run(self, text: Text) -> np.ndarray:
        tokens = self._tensors[self._tower.token_table][self.token_ids(text)]
        return self._graph.run({"tokens": tokens[None], **self._tensors})["vectors"].numpy()[0].copy()


_towers: dict[str, LoadedTower] = {}
_loading = threading.Lock()


def loaded_tower(words: WordsBundle, threads: int) -> LoadedTower:
    """The models of a process share it."""
    with _loading:
        if (key := words.manifest.files[TOWER_FILE]) not in _towers:
            _towers[key] = LoadedTower(words, threads)
        return _towers[key]
