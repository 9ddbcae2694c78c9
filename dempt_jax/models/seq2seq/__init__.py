"""The encoder-decoder, trained whole: from scratch, from mBART or from a saved model."""
