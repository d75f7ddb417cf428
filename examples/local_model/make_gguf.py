"""Fetches SmolLM2-135M-Instruct from its makers, and writes it in llama.cpp's format.

pip install huggingface_hub gguf safetensors ml_dtypes
python make_gguf.py smol.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy the weights' bfloat16
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

folder = Path(
    snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors", "merges.txt"]
    )
)
config, tokenizer = (json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer"))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

out = gguf.GGUFWriter(sys.argv[1], "llama")
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_rope_freq_base(config["rope_theta"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])

tokens, special = tokenizer["model"]["vocab"], {each["content"] for each in tokenizer["added_tokens"]}
in_order = sorted(tokens, key=tokens.get)
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(in_order)
out.add_token_types(
    [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in in_order]
)
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in load_file(folder / "model.safetensors").items():
    if count := heads.get(name.split(".")[-2]):
        # Transformers rotates the two halves of a head against each other, and llama.cpp neighbours.
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    out.add_tensor(
        names.get_name(name, [".weight"]), weights.astype("float16" if weights.ndim > 1 else "float32")
    )

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
