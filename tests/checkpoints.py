"""Tiny untrained checkpoints, in the classes and file formats of those that the papers use."""

import functools
import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer, processors

ENGLISH = ["add a and b", "sort the list by its second item", "multiply the values and divide them"] * 20
DUTCH = ["tel a en b op", "sorteer de lijst op het tweede element", "vermenigvuldig de waarden"] * 20


@pytest.fixture(scope="session")
def codet5(tmp_path_factory):
    """A T5 in fp16 with RoBERTa's tokenizer files, whose special tokens are stored as dicts."""
    folder = tmp_path_factory.mktemp("codet5")
    sentinels = [f"<extra_id_{number}>" for number in (1, 0)]
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(ENGLISH, 300, special_tokens=["<pad>", "<s>", "</s>", "<unk>", "<mask>", *sentinels])
    bpe.save_model(str(folder))

    def token(text, lstrip=False):
        return {"content": text, "single_word": False, "lstrip": lstrip, "rstrip": False, "normalized": True}

    roles = {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"}
    named = {f"{role}_token": token(text, role == "mask") for role, text in roles.items()}
    listed = {"additional_special_tokens": [token(text, True) for text in sentinels]}
    (folder / "special_tokens_map.json").write_text(json.dumps(named | listed))
    typed = {role: {**value, "__type": "AddedToken"} for role, value in named.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({**typed, "tokenizer_class": "RobertaTokenizer"}))
    config = transformers.T5Config(
        vocab_size=bpe.get_vocab_size(), d_model=32, d_ff=32, d_kv=8, num_layers=2, num_heads=2, eos_token_id=2
    )
    config.decoder_start_token_id = 0
    torch.manual_seed(0)
    transformers.T5ForConditionalGeneration(config).half().save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def marian(tmp_path_factory):
    """Two SentencePiece models and one vocabulary that ends in the padding token, as in OPUS-MT."""
    folder, pieces = tmp_path_factory.mktemp("marian"), dict.fromkeys(["</s>", "<unk>"])
    for side, texts in (("source", ENGLISH), ("target", DUTCH)):
        with (folder / f"{side}.spm").open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts), model_writer=file, vocab_size=60, hard_vocab_limit=False, minloglevel=2
            )
        spm = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.spm"))
        pieces |= dict.fromkeys(spm.id_to_piece(number) for number in range(3, len(spm)))
    vocabulary = {piece: number for number, piece in enumerate([*pieces, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer_config.json").write_text(json.dumps({"source_lang": "en", "target_lang": "nl"}))
    pad = vocabulary["<pad>"]
    shape = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads")}
    config = transformers.MarianConfig(
        vocab_size=pad + 1, d_model=32, encoder_ffn_dim=32, decoder_ffn_dim=32, max_position_embeddings=128, **shape,
        pad_token_id=pad, decoder_start_token_id=pad, eos_token_id=0, scale_embedding=True,
    )  # fmt: skip
    torch.manual_seed(0)
    model = transformers.MarianMTModel(config)
    model.generation_config.update(num_beams=4, no_repeat_ngram_size=3, bad_words_ids=[[pad]], max_length=20)
    model.save_pretrained(folder)
    return folder


def _beside_codet5(codet5, folder, kind, config):
    """A checkpoint of another architecture, with that tokenizer."""
    shutil.copytree(codet5, folder, dirs_exist_ok=True)
    config.vocab_size = transformers.AutoConfig.from_pretrained(codet5).vocab_size
    config.pad_token_id, config.eos_token_id, config.decoder_start_token_id = 0, 2, 2
    torch.manual_seed(0)
    kind(config).save_pretrained(folder)
    return folder


def _bart_shape():
    parts = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    shape = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in parts.items()}
    return {**shape, "d_model": 32, "max_position_embeddings": 60, "scale_embedding": True, "init_std": 0.1}


@pytest.fixture(scope="session")
def flan(codet5, tmp_path_factory):
    """T5 with gated layers, an output layer of its own, and few enough distances that inputs pass them."""
    config = transformers.T5Config(
        d_model=32, d_ff=32, d_kv=8, num_layers=2, num_heads=2, feed_forward_proj="gated-gelu",
        tie_word_embeddings=False, relative_attention_num_buckets=8, relative_attention_max_distance=10,
    )  # fmt: skip
    return _beside_codet5(codet5, tmp_path_factory.mktemp("flan"), transformers.T5ForConditionalGeneration, config)


@pytest.fixture(scope="session")
def bart(codet5, tmp_path_factory):
    config = transformers.BartConfig(**_bart_shape())
    return _beside_codet5(codet5, tmp_path_factory.mktemp("bart"), transformers.BartForConditionalGeneration, config)


@pytest.fixture(scope="session")
def pegasus(codet5, tmp_path_factory):
    """An architecture that sagkit has no forward pass for."""
    kind, config = transformers.PegasusForConditionalGeneration, transformers.PegasusConfig(**_bart_shape())
    return _beside_codet5(codet5, tmp_path_factory.mktemp("pegasus"), kind, config)


def slow(*values):
    """Those values of a parameter, as cases that only `make slow` runs."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.fixture
def checkpoint(request):
    """Parametrize it indirectly, with "scratch" or the name of a fixture here."""
    return request.param if request.param == "scratch" else request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """An encoder alone, whose tokenizer loses case and white space."""
    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgr+*/=:", "if", "and", "add"]
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(words), hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


CHAT_TEMPLATE = (
    "{{ bos_token }}<|turn|>system\\nIt is {{ strftime_now('%Y') }}.<|end|>{% for message in messages %}"
    "<|turn|>{{ message.role }}\\n{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\\n{% endif %}"
).replace("\\n", "\n")
CAUSAL = {
    "llama": {"tie_word_embeddings": True},
    "qwen2": {},
    "qwen3": {"head_dim": 8},
    "starcoder2": {"sliding_window": 4096},
    "mistral": {"sliding_window": 6},
    "gpt2": {},
}


@pytest.fixture(scope="session")
def causal(tmp_path_factory):
    """Makes a decoder-only checkpoint. None has a padding token. Llama's tokenizer adds a start token and can chat."""

    @functools.cache
    def make(family):
        folder, is_chat, bpe = tmp_path_factory.mktemp(family), family == "llama", ByteLevelBPETokenizer()
        texts = [*ENGLISH, *["### Task\n### Draft\n### Answer\nif a:\n    r = a + b system user assistant"] * 9]
        bpe.train_from_iterator(texts, 340, special_tokens=["<|endoftext|>", "<|turn|>", "<|end|>"])
        if is_chat:
            bpe.post_processor = processors.TemplateProcessing(
                "<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
            )
        specials = dict.fromkeys(("bos_token", "eos_token"), "<|endoftext|>")
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, **specials)
        # Qwen's base models ship a chat template too.
        tokenizer.chat_template = CHAT_TEMPLATE if family in ("llama", "qwen2") else None
        tokenizer.save_pretrained(folder)
        shape = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 256}
        shape |= {} if family == "gpt2" else {"num_key_value_heads": 2, "intermediate_size": 96}
        ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": [0, 2] if is_chat else 0}
        config = transformers.AutoConfig.for_model(family, initializer_range=0.1, **shape, **ids, **CAUSAL[family])
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).to(torch.bfloat16).save_pretrained(folder)
        return folder

    return make
