"""The default embedder: a small sentence model on onnxruntime, without torch."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.utils.iter import batch_iterate

ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_BATCH = 16


class OnnxEmbeddings(Embeddings):
    """A mean-pooled sentence model, given as a Hugging Face name or a folder. It is fetched on first use."""

    def __init__(self, model: str = ENGLISH_MODEL, *, file: str = "onnx/model_quantized.onnx") -> None:
        self.model = model
        self.file = file
        self._sessions: dict[int, Any] = {}

    def can_read(self, text: str) -> bool:
        """To the English model, all texts in another script look alike."""
        letters = [letter for letter in text if letter.isalpha()]
        return self.model != ENGLISH_MODEL or 4 * sum(letter > "\u024f" for letter in letters) <= len(letters)

    def embed_query(self, text: str) -> list[float]:
        return self._embed([text])[0]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # A batch is padded to its longest text, so texts of like length go together.
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
        vectors: dict[int, list[float]] = {}
        for batch in batch_iterate(_BATCH, order):
            vectors.update(zip(batch, self._embed([texts[i] for i in batch]), strict=True))
        return [vectors[i] for i in range(len(texts))]

    def _embed(self, texts: list[str]) -> list[list[float]]:
        import numpy as np

        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {i.name: inputs[i.name] for i in self._session.get_inputs()})[0]
        pooled = (states * mask[:, :, None].astype(states.dtype)).sum(axis=1)
        vectors: list[list[float]] = (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).tolist()
        return vectors

    @cached_property
    def _tokenizer(self) -> Any:
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_file(self._fetch("tokenizer.json"))
        if not hasattr(tokenizer, "compile"):  # tokenizers before 1.0, which transformers requires
            tokenizer.enable_truncation(_MAX_TOKENS)
            tokenizer.enable_padding()
            return tokenizer
        tokenizer.truncation = tokenizers.Truncation(max_length=_MAX_TOKENS)
        tokenizer.padding = tokenizers.Padding()
        return tokenizer.compile()

    @property
    def _session(self) -> Any:
        """This process's onnxruntime session. After a fork, a session's threads stay with the parent."""
        return self._sessions.get(os.getpid()) or self._sessions.setdefault(os.getpid(), self._load())

    def _load(self) -> Any:
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take a core from the agent.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(self._fetch(self.file), options, providers=["CPUExecutionProvider"])

    def _fetch(self, file: str) -> str:
        if Path(self.model).is_dir():
            return str(Path(self.model, file))
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.model, file)
        return cached if isinstance(cached, str) else str(hf_hub_download(self.model, file))
