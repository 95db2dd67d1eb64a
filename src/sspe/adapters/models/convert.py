"""Turn a Llama-shaped safetensors checkpoint into the GGUF file that llama.cpp reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from sspe.core.errors import InputError

# The hub's model type -> llama.cpp's architecture and pre-tokenizer.
FAMILIES = {
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "llama-bpe"),
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
}
ROWS_AT_ONCE = 2048  # bounds memory: the embedding alone is 1 GB as float32
SMALL_WIDTH = 1024  # narrower models lose too much at four bits


def read_config(folder: Path) -> dict[str, Any]:
    """The checkpoint's configuration, if this converter can handle it."""
    config: dict[str, Any] = _json(folder / "config.json")
    if config.get("model_type") not in FAMILIES or config.get("rope_scaling"):
        raise InputError(
            f"Cannot prepare a model of type {config.get('model_type')!r}: only the SmolLM2 and "
            "SmolLM3 families convert. Give a GGUF file instead, as local:PATH.gguf."
        )
    return config


def convert(folder: Path, target: Path) -> None:
    config = read_config(folder)
    architecture, pre_tokenizer = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe(writer, config)
    _add_tokenizer(writer, folder, config["vocab_size"], pre_tokenizer)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source, weights in _tensors(folder):
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None:
            raise InputError(f"Cannot convert the tensor {source}. Use local:PATH.gguf instead.")
        if weights.ndim == 1:
            writer.add_tensor(name, _widen(weights))
            continue
        if count := heads.get(source.split(".")[-2]):
            # llama.cpp wants each head's two rotary halves interleaved.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        precise = name == "token_embd.weight" or config["hidden_size"] < SMALL_WIDTH
        kind = gguf.GGMLQuantizationType.Q8_0 if precise else gguf.GGMLQuantizationType.Q4_0
        blocks = [
            gguf.quants.quantize(_widen(weights[row : row + ROWS_AT_ONCE]), kind)
            for row in range(0, len(weights), ROWS_AT_ONCE)
        ]
        writer.add_tensor(name, np.concatenate(blocks), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _widen(bfloat16: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    # The safetensors package cannot hand bfloat16 to NumPy.
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size))
            header.pop("__metadata__", None)
            for name, entry in header.items():
                if entry["dtype"] != "BF16":
                    raise InputError(f"{path.name} is not bfloat16. Use local:PATH.gguf instead.")
                start, end = entry["data_offsets"]
                file.seek(8 + size + start)
                yield name, np.frombuffer(file.read(end - start), np.uint16).reshape(entry["shape"])


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int, pre_tokenizer: str) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for token, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_add_bos_token(False)
    template = folder / "chat_template.jinja"
    writer.add_chat_template(
        template.read_text(encoding="utf-8")
        if template.exists()
        else _json(folder / "tokenizer_config.json")["chat_template"]
    )
