"""A program for COMET's environment: saves a tiny random checkpoint in the given folder."""

import io
import sys
from pathlib import Path

import pytorch_lightning
import sentencepiece
import torch
import transformers
import yaml
from comet.models import RegressionMetric

folder = Path(sys.argv[1])
encoder, pieces = folder / "encoder", io.BytesIO()
encoder.mkdir()
text = (Path(__file__).parents[2] / "dempt_jax/sample/train.en").read_text().splitlines()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(text), model_writer=pieces, vocab_size=200, minloglevel=2
)
(encoder / "sentencepiece.bpe.model").write_bytes(pieces.getvalue())
transformers.XLMRobertaTokenizerFast.from_pretrained(encoder).save_pretrained(encoder)
sizes = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
transformers.XLMRobertaConfig(vocab_size=210, max_position_embeddings=514, **sizes).save_pretrained(
    encoder
)

torch.manual_seed(0)
model = RegressionMetric(
    pretrained_model=str(encoder), hidden_sizes=[8], load_pretrained_weights=False
)
(folder / "checkpoints").mkdir()
state = {"state_dict": model.state_dict(), "hyper_parameters": dict(model.hparams)}
state["pytorch-lightning_version"] = pytorch_lightning.__version__
torch.save(state, folder / "checkpoints/model.ckpt")
(folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
