"""What products are like, from the catalogue alone: words, labels, numbers and pretrained embeddings."""

from endcap.models.features.encoder import item_features

__all__ = ["item_features"]
