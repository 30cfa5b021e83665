"""New rows by regression from a donor model (Goddard and Fernandes Neto, arXiv 2506.06607).

Orthogonal matching pursuit writes a token's donor row as a sum of a few anchors, the tokens that both
vocabularies have. The same sum of the checkpoint's own rows is the new row.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.stored import read_object
from duplex_vocab.corpora.model_files import model_file
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.moshi.checkpoint import Blend, RowMatrix, TensorFile
from duplex_vocab.text.words import nfc
from duplex_vocab.vocab.vocabulary import Token

_EMBEDDING_NAMES = ("shared.weight", "embed_tokens.weight", "wte.weight", "word_embeddings.weight")
_HEAD_NAMES = ("lm_head.weight",)
_BATCH = 256
# An anchor that the chosen ones span this closely would only add large weights that cancel.
_SPANNED = 1e-3


def pursue(atoms: torch.Tensor, targets: torch.Tensor, steps: int) -> tuple[torch.Tensor, torch.Tensor]:
    """For each target, which `steps` of the unit-length atoms it takes, and their least-squares weights."""
    batch, width = targets.shape
    chosen = targets.new_zeros(batch, steps, dtype=torch.long)
    # A QR decomposition of each target's atoms, grown by one column a step.
    basis, upper = targets.new_zeros(batch, steps, width), targets.new_zeros(batch, steps, steps)
    along, residual = targets.new_zeros(batch, steps), targets.clone()
    for step in range(steps):
        chosen[:, step] = (residual @ atoms.T).abs_().argmax(1)
        direction = atoms[chosen[:, step]]
        for _ in range(2):  # once leaves too much rounding error in float32
            overlap = (basis[:, :step] @ direction[:, :, None])[:, :, 0]
            direction = direction - (overlap[:, None] @ basis[:, :step])[:, 0]
            upper[:, :step, step] += overlap
        length = direction.norm(dim=1)
        useful = length > _SPANNED
        upper[:, step, step] = torch.where(useful, length, 1.0)
        basis[:, step] = direction * (useful / upper[:, step, step])[:, None]
        along[:, step] = (basis[:, step] * residual).sum(1)
        residual -= along[:, step, None] * basis[:, step]
    return chosen, torch.linalg.solve_triangular(upper, along[:, :, None], upper=True)[:, :, 0]


def _find_table(donor: str | Path, endings: Sequence[str]) -> RowMatrix | None:
    """A table of a model in one safetensors file or in shards, of which only its own is fetched."""
    index = model_file(donor, "model.safetensors.index.json")
    shards = read_object(index).get("weight_map") if index else None
    if not shards:
        whole = model_file(donor, "model.safetensors")
        shards = dict.fromkeys(TensorFile(whole), "model.safetensors") if whole else {}
    name = next((name for ending in endings for name in shards if name.endswith(ending)), None)
    if name is None:
        return None
    path = model_file(donor, shards[name])
    if path is None or name not in (file := TensorFile(path)):
        raise InputError(f"Could not read {name} from {shards[name]}", "Download that file again.", donor)
    return file.table(name)


class Donor:
    def __init__(self, name: str | Path, old: Sequence[Token], new: Sequence[Token], anchors: int) -> None:
        embedding = _find_table(name, _EMBEDDING_NAMES)
        if embedding is None:
            raise InputError(
                "Found no text embeddings in this donor",
                "Give the folder or hub name of a transformers language model with safetensors weights.",
                name,
            )
        self.embedding, self.head = embedding, _find_table(name, _HEAD_NAMES)
        encoder = load_encoder(name)
        spelled = {id_: encoder.piece(id_) for id_ in range(min(encoder.size, len(embedding)))}
        # Of two spellings of one NFC string, the one that is NFC already has the better trained row.
        ids = {nfc(piece): id_ for id_, piece in spelled.items()}
        ids |= {piece: id_ for id_, piece in spelled.items()}
        # Our index to the donor's id. Special and byte tokens mean something else in each model.
        self.shared = {
            n: ids[each.piece] for n, each in enumerate(old) if each.kind == "text" and each.piece in ids
        }
        self.known = {n: ids[each.piece] for n, each in enumerate(new) if each.piece in ids}
        self.steps = min(anchors, embedding.shape[1])
        if len(self.shared) < self.steps or not self.known:
            raise InputError(
                f"This donor has {len(self.shared):,} of the old tokens and {len(self.known):,} of the new",
                "Choose a donor whose tokens went into the vocabulary, or leave out --donor.",
                name,
            )

    def _regress(self, table: RowMatrix) -> dict[int, Blend]:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        atoms = torch.from_numpy(table.floats(list(self.shared.values()))).to(device)
        lengths = atoms.norm(dim=1).clamp(min=1e-12)
        atoms /= lengths[:, None]
        anchor_ids, known = np.array(list(self.shared), np.int32), list(self.known)
        blends: dict[int, Blend] = {}
        for first in tqdm(range(0, len(known), _BATCH), desc="regression", unit="batch", disable=None):
            batch = known[first : first + _BATCH]
            targets = torch.from_numpy(table.floats([self.known[index] for index in batch])).to(device)
            chosen, weights = pursue(atoms, targets, self.steps)
            found = map(Blend, anchor_ids[chosen.cpu().numpy()], (weights / lengths[chosen]).cpu().numpy())
            blends.update(zip(batch, found, strict=True))
        return blends

    def blends(self) -> tuple[dict[int, Blend], dict[int, Blend]]:
        """For the embeddings and for the head, the blend of each new token that the donor has."""
        embedding = self._regress(self.embedding)
        return embedding, embedding if self.head is None else self._regress(self.head)
